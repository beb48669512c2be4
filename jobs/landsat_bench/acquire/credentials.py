"""Access to imagery: the Planetary Computer's token."""

import asyncio
import time
from datetime import datetime

import aiohttp

from landsat_bench.storage.clients import proxy_for
from landsat_bench.storage.network import (
    RateLimit,
    check_status,
    failed_request,
    retried,
)

RENEW_SECONDS_EARLY = 300
TOKEN_FIX = (
    "Check PC_SDK_SUBSCRIPTION_KEY, PC_SDK_SAS_URL and the catalogue's `signed_prefix`, and that no"
    " proxy blocks the request."
)


class SasToken:
    """One token for all reads. The SDK's own cache has no lock, no time-out, and no renewal on demand."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session, self._lock, self._rate = session, asyncio.Lock(), RateLimit(1)
        self._token, self._renew_at = "", 0.0

    async def get(self) -> str:
        if time.time() >= self._renew_at:
            async with self._lock:
                if time.time() >= self._renew_at:
                    await self._renew()
        return self._token

    def refused(self, token: str) -> None:
        """Many reads fail on one stale token, and only the first of them replaces it."""
        if token == self._token:
            self._renew_at = 0

    @retried
    async def _renew(self) -> None:
        from planetary_computer.settings import Settings

        settings = Settings()
        url = f"{settings.sas_url}/landsateuwest/landsat-c2"
        headers = {"Ocp-Apim-Subscription-Key": key} if (key := settings.subscription_key) else {}
        await asyncio.sleep(self._rate.delay())
        try:
            async with self._session.get(
                url, headers=headers, allow_redirects=False, proxy=proxy_for(url)
            ) as reply:
                check_status(url, reply.status, reply.headers, TOKEN_FIX)
                answer = await reply.json(content_type=None)
            expiry = datetime.fromisoformat(answer["msft:expiry"]).timestamp()
            self._token = answer["token"]
        except (aiohttp.ClientError, TimeoutError, ValueError, KeyError, TypeError) as error:
            raise failed_request(url, error) from None
        life = max(expiry - time.time(), 2)
        self._renew_at = time.time() + life - min(RENEW_SECONDS_EARLY, life / 2)
