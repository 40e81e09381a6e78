"""A JSON object, as the Rust programs and the API exchange it."""

from typing import Any

Json = dict[str, Any]
