"""Addresses and signatures for imagery on S3, which has its own endpoint and credentials."""

import os
import re
from typing import Any
from urllib.parse import quote

from landsat_bench.errors import InputError
from landsat_bench.storage.clients import aws_session
from landsat_bench.storage.network import redact

IMAGERY_ENV = "LANDSAT_BENCH_IMAGERY_"
USGS_BUCKET = "s3://usgs-landsat/"
GIVE_KEYS = (
    f"Set {IMAGERY_ENV}PROFILE, or {IMAGERY_ENV}ACCESS_KEY_ID and {IMAGERY_ENV}SECRET_ACCESS_KEY."
)
SIGNED_FIX = (
    "The imagery's AWS credentials must be current, and their own policy must allow s3:GetObject"
    " and s3:ListBucket on its bucket. Without the second, an absent file is a 403. To read a public"
    " bucket without them, set AWS_NO_SIGN_REQUEST=YES."
)


def is_unsigned_asked() -> bool:
    return os.environ.get("AWS_NO_SIGN_REQUEST", "").lower() in ("yes", "true", "on", "1")


class S3Signer:
    """The store's endpoint never applies, and its keys never go to AWS.

    Without credentials, reads go unsigned, as a public bucket allows.
    """

    def __init__(self) -> None:
        self._endpoint, self._region = _setting("ENDPOINT_URL"), _setting("REGION") or "us-west-2"
        self._own = {
            "profile_name": _setting("PROFILE"),
            "aws_access_key_id": _setting("ACCESS_KEY_ID"),
            "aws_secret_access_key": _setting("SECRET_ACCESS_KEY"),
            "aws_session_token": _setting("SESSION_TOKEN"),
        }
        self._regions: dict[str, str] = {}
        # The credentials or, as text, why there are none. They are looked for when first needed.
        self._found: Any = None

    def address(self, uri: str) -> str:
        bucket, key = _split(uri)
        region = self._regions.get(bucket, self._region)
        host = self._endpoint or f"https://s3.{region}.amazonaws.com"
        return f"{host.rstrip('/')}/{quote(bucket, safe='')}/{quote(key)}"

    def sign(self, uri: str) -> tuple[str, dict[str, str], str]:
        """The address, the headers, and what to do if the read is refused."""
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest

        is_paid = uri.startswith(USGS_BUCKET)
        if is_unsigned_asked() and not is_paid and not any(self._own.values()):
            return self.address(uri), {}, "If the bucket is not public, unset AWS_NO_SIGN_REQUEST."
        self._found = self._found or self._find_credentials()
        if isinstance(self._found, str):
            if is_paid:
                raise InputError(self._found)
            return self.address(uri), {}, f"The bucket may not be public. {self._found}"
        # No other catalogue's bucket may put its traffic on the user's bill.
        payer = {"x-amz-request-payer": "requester"} if is_paid else {}
        request = AWSRequest("GET", self.address(uri), payer)
        region = self._regions.get(_split(uri)[0], self._region)
        # boto3 renews temporary credentials here, so each request has current ones.
        S3SigV4Auth(self._found.get_frozen_credentials(), "s3", region).add_auth(request)
        return request.url, dict(request.headers), SIGNED_FIX

    def learn_region(self, uri: str, region: str) -> bool:
        """S3 names a bucket's region when it is asked in another. Return whether this is one."""
        if is_region := bool(re.fullmatch(r"[a-z]+(-[a-z]+)+-\d+", region)):
            self._regions[_split(uri)[0]] = region
        return is_region

    def _find_credentials(self) -> Any:
        from botocore.exceptions import BotoCoreError

        try:
            session = aws_session(**self._own)
            if (credentials := session.get_credentials()) is None:
                return f"This imagery is on S3, and no AWS credentials were found. {GIVE_KEYS}"
            usual = session.client("s3", self._region).meta.endpoint_url
        except BotoCoreError as error:
            raise InputError(
                f"Cannot get AWS credentials for the imagery: {error}. {GIVE_KEYS}"
            ) from None
        if any(self._own.values()) or usual.endswith(".amazonaws.com") or usual == self._endpoint:
            return credentials
        return (
            f"The usual AWS credentials are for {redact(usual)}, so the imagery needs its own."
            f" {GIVE_KEYS}"
        )


def _setting(name: str) -> str | None:
    return os.environ.get(IMAGERY_ENV + name) or None


def _split(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.removeprefix("s3://").partition("/")
    return bucket, key
