"""The base of every group of settings."""

from typing import Any, ClassVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator, model_validator


class Section(BaseModel):
    """Immutable settings that refuse unknown names. Each field's docstring is its documentation."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    """For each value of the section's `preset` field, the defaults that it replaces."""

    def chosen(self, include: set[str] | None = None, exclude: set[str] | None = None) -> str:
        """For fingerprints: what differs from the defaults, so that a setting which a release adds changes none."""
        values = self.model_dump(mode="json", include=include, exclude=exclude)
        defaults = type(self)().model_dump(mode="json")
        return repr([(name, values[name]) for name in sorted(values) if repr(values[name]) != repr(defaults[name])])

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_truth_as_number(cls, value: Any, field: ValidationInfo) -> Any:
        """YAML reads `yes` and `off` as booleans, which would otherwise pass for 1 and 0."""
        annotation = cls.model_fields[field.field_name or ""].annotation
        kinds = {annotation, *get_args(annotation)}
        if isinstance(value, bool) and kinds & {int, float}:
            raise ValueError("it must be a number")
        return value

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(values.get("preset"), str):
            return cls.presets.get(values["preset"], {}) | values
        return values
