"""Print docs/settings.md from the settings' own definitions: `make docs`."""

import json
from collections.abc import Iterator
from typing import Literal, get_args, get_origin

from topictree.models.core.settings import Section
from topictree.pipeline.settings.sections import NEVER_STORED, Settings

INTRODUCTION = """# Settings

<!-- `make docs` writes this page from the code. -->

Give settings in a YAML file, or one at a time:

```sh
topictree run docs.jsonl --out RUN --config configs/bills.yaml --set ntsntm.depth=4 --set "corpus.keep_fields=[year]"
```

Each of these overrides the ones before it: the defaults, the preset, what this run folder was given earlier,
`--config` and `--set`. `--seed N` is short for `--set seed=N`. An unknown name is an error.

Once a stage has succeeded, its settings and those of later stages are remembered in `RUN/config.yaml`, which you can
also give to `--config`. Those of earlier stages are not stored, so `train` cannot change a `corpus` setting.
`--config` discards the remembered settings of the stages that the command runs, and keeps the others."""


def cell(value: object) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def table(section: type[Section], prefix: str) -> Iterator[str]:
    presets = section.presets
    yield "| " + " | ".join(["Setting", "Default", *(f"`preset: {name}`" for name in presets), "Meaning"]) + " |"
    yield "|---" * (3 + len(presets)) + "|"
    for name, field in section.model_fields.items():
        default = field.get_default(call_default_factory=True)
        if isinstance(default, Section):
            continue
        kinds = (field.annotation, *get_args(field.annotation))
        choices = [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]
        meaning = " ".join(str(field.description).split())
        if not all(cell(choice) in meaning for choice in choices):
            meaning += f" One of {', '.join(map(cell, choices))}."
        preset = [cell(own[name]) if own.get(name, default) != default else "" for own in presets.values()]
        cells = [cell(prefix + name), cell(default), *preset, meaning]
        yield "| " + " | ".join(text.replace("|", r"\|") for text in cells) + " |"


def page() -> str:
    parts = [INTRODUCTION, "\n".join(table(Settings, ""))]
    for name, section in Settings():
        if isinstance(section, Section):
            parts.append(f"## {name}")
            if name in NEVER_STORED:
                parts.append("These are never stored: give them to each command.")
            parts.append("\n".join(table(type(section), f"{name}.")))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(page(), end="")
