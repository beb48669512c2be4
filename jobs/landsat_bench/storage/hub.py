"""A file at hf://owner/repository[@revision]/file, through the Hub's own client and cache."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from landsat_bench.errors import InputError, ServiceError
from landsat_bench.storage.clients import trust_by_environment, user_agent
from landsat_bench.storage.network import failed_request, timeout_seconds


def download(uri: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(_call(uri, lambda file: hf_hub_download(**file, user_agent=user_agent())))


def ask_for(uri: str) -> None:
    """Raise what a download would, without making it."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache

    def ask(file: dict[str, Any]) -> None:
        if not isinstance(try_to_load_from_cache(**file), str):
            url = hf_hub_url(**file)
            get_hf_file_metadata(url, timeout=timeout_seconds(), user_agent=user_agent())

    _call(uri, ask)


def _call[T](uri: str, action: Callable[[dict[str, Any]], T]) -> T:
    from huggingface_hub import errors

    try:
        owner, repository, name = uri.removeprefix("hf://").split("/", 2)
        repository, _, revision = repository.partition("@")
        with trust_by_environment:
            return action(
                {"repo_id": f"{owner}/{repository}", "filename": name, "revision": revision or None}
            )
    except InputError:
        raise
    except Exception as error:  # The Hub's client lets its HTTP library's errors through.
        # When it cannot ask for a file, it says only that its cache lacks it.
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
        status = getattr(getattr(cause, "response", None), "status_code", 0)
        if isinstance(cause, ValueError) or status in (401, 403, 404):
            raise InputError(
                f"{uri} is not on the Hub, or access to it is refused. The form is"
                " hf://owner/repository[@revision]/file. Set HF_TOKEN if it is private or gated, or"
                " name a copy that you have."
            ) from None
        if isinstance(lasting := failed_request(uri, error), InputError):
            raise lasting from None
        raise ServiceError(
            f"Cannot download {uri}: {type(cause or error).__name__}. Check your connection, or try"
            " later."
        ) from None
