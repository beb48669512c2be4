"""Access to imagery: the Planetary Computer's token, and signatures for requester-pays S3."""

import asyncio
import os
import time
from datetime import datetime
from urllib.parse import quote

import aiohttp

from landsat_bench.domain.scenes import USGS_BUCKET
from landsat_bench.errors import InputError
from landsat_bench.storage.clients import aws_session, proxy_for
from landsat_bench.storage.network import (
    RateLimit,
    check_status,
    failed_request,
    redact,
    retried,
)

RENEW_SECONDS_EARLY = 300
IMAGERY_ENV = "LANDSAT_BENCH_IMAGERY_"
TOKEN_FIX = (
    "Check PC_SDK_SUBSCRIPTION_KEY, PC_SDK_SAS_URL and the catalogue's `signed_prefix`, and that no"
    " proxy blocks the request."
)
S3_FIX = (
    "The imagery's AWS credentials must be current, and their own policy must allow s3:GetObject"
    " and s3:ListBucket on its bucket. Without the second, an absent file is a 403."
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


class S3Signer:
    """Signs reads of s3:// imagery. The store's endpoint never applies, and its keys never go to AWS."""

    def __init__(self) -> None:
        from botocore.exceptions import BotoCoreError

        def setting(name: str) -> str | None:
            return os.environ.get(IMAGERY_ENV + name) or None

        self._endpoint, self._region = setting("ENDPOINT_URL"), setting("REGION") or "us-west-2"
        own = {
            "profile_name": setting("PROFILE"),
            "aws_access_key_id": setting("ACCESS_KEY_ID"),
            "aws_secret_access_key": setting("SECRET_ACCESS_KEY"),
            "aws_session_token": setting("SESSION_TOKEN"),
        }
        fix = (
            f"Set {IMAGERY_ENV}PROFILE, or {IMAGERY_ENV}ACCESS_KEY_ID and"
            f" {IMAGERY_ENV}SECRET_ACCESS_KEY."
        )
        try:
            session = aws_session(**own)
            self._credentials = session.get_credentials()
            if self._credentials is None:
                raise InputError(f"This imagery is on S3, and no AWS credentials were found. {fix}")
            usual = session.client("s3", self._region).meta.endpoint_url
        except BotoCoreError as error:
            raise InputError(
                f"Cannot get AWS credentials for the imagery: {error}. {fix}"
            ) from None
        if (
            not any(own.values())
            and not usual.endswith(".amazonaws.com")
            and usual != self._endpoint
        ):
            raise InputError(
                f"The usual AWS credentials are for {redact(usual)}, so the imagery needs its own."
                f" {fix}"
            )

    def sign(self, uri: str) -> tuple[str, dict[str, str]]:
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest

        bucket, _, key = uri.removeprefix("s3://").partition("/")
        host = self._endpoint or f"https://s3.{self._region}.amazonaws.com"
        # No other catalogue's bucket may put its traffic on the user's bill.
        payer = {"x-amz-request-payer": "requester"} if uri.startswith(USGS_BUCKET) else {}
        request = AWSRequest("GET", f"{host}/{quote(bucket, safe='')}/{quote(key)}", payer)
        # boto3 renews temporary credentials here, so each request has current ones.
        S3SigV4Auth(self._credentials.get_frozen_credentials(), "s3", self._region).add_auth(
            request
        )
        return request.url, dict(request.headers)
