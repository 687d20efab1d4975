"""Says which actions the installed SDKs know, or checks results against their types."""

import json
import sys
from typing import get_args

from anthropic.types import ToolResultBlockParam
from anthropic.types.computer_member_name import ComputerMemberName
from google.genai.types import Part
from openai.types.responses import ResponseInputItemParam
from openai.types.responses.response_computer_tool_call import Action
from pydantic import TypeAdapter

RESULTS = {"anthropic": ToolResultBlockParam, "openai": ResponseInputItemParam, "gemini": Part}

if sys.argv[1] == "actions":
    kinds = [kind.model_fields["type"].annotation for kind in get_args(get_args(Action)[0])]
    print(json.dumps({"anthropic": get_args(ComputerMemberName), "openai": [get_args(kind)[0] for kind in kinds]}))
else:
    adapter = TypeAdapter(list[RESULTS[sys.argv[1]]])
    for result in adapter.validate_json(sys.stdin.read()):
        # An iterable is checked only as it is read.
        list(result.get("content", []) if sys.argv[1] == "anthropic" else [])
