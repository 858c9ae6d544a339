"""`likely info`: what a saved model is."""

import json
from typing import Annotated, Any

from typer import Option

import likely
from likely.cli.options import ModelFile
from likely.data.output.terminal import printable
from likely.errors import check_choice


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    return json.loads(json.dumps(value, default=str), parse_constant=lambda name: None)


def info(
    model: ModelFile,
    format: Annotated[str, Option("--format", metavar="text|json")] = "text",
) -> None:
    """Show what a saved model is, what it learned from, and how good it is."""
    check_choice("format", format, ("text", "json"))
    loaded = likely.load(model)
    if format == "text":
        print(printable(f"{model}: {loaded!r}\n\n{loaded.summary()}"), flush=True)
        return
    facts = {
        "kind": type(loaded).__name__,
        "parameters": loaded.get_params(),
        "summary": loaded.summary(),
        "evaluation": getattr(loaded, "evaluation_", None),
    }
    print(json.dumps(_finite(facts), indent=2), flush=True)
