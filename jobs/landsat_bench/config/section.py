"""What every part of a config shares."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from landsat_bench.errors import did_you_mean

Name = Annotated[str, Field(min_length=1, max_length=100, pattern=r"^[^\x00-\x1f]*$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = cls._from_word(given)
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    hint = did_you_mean(str(key), cls.model_fields)
                    raise ValueError(f"unknown key {key!r}. {hint}")
        return given

    @classmethod
    def _from_word(cls, word: str) -> dict[str, Any]:
        return {"name": word}
