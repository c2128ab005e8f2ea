"""The two kinds of value that no type can describe further."""

from typing import Any

Tree = Any  # A pytree of arrays, whose structure the code at hand does not depend on.
Json = dict[str, Any]  # A JSON object, or config values, before they are checked.
