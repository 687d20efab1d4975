"""Scripted models behind Anthropic's Messages API and OpenAI's Responses API.

scripts.json maps a prompt to the steps that follow it, one for each request:
{"say": TEXT}, {"run": COMMAND}, {"write": PATH, "text": TEXT}, {"ask": QUESTION, "options": [...]},
{"tool": NAME, "input": {...}} or {"fail": STATUS}. A step that calls a tool may also have "say".
A request is answered from its own history, so the models keep nothing.
"""

import json
import pathlib
import uuid

USAGE = {"input_tokens": 1200, "output_tokens": 34}


def next_step(history):
    """`history` has the text of each prompt, and None for each result of a tool."""
    scripts = json.loads(pathlib.Path("scripts.json").read_text())
    for place in reversed(range(len(history))):
        for prompt, steps in scripts.items():
            if prompt in (history[place] or ""):
                taken = history[place:].count(None)
                return steps[taken] if taken < len(steps) else {"say": "That is all."}
    return {"say": "Hello."}


def events(*messages):
    return "".join(f"event: {message['type']}\ndata: {json.dumps(message)}\n\n" for message in messages).encode()


def refusal(status):
    error = {"type": "invalid_request_error", "message": "The scripted model refuses."}
    return status, json.dumps({"type": "error", "error": error}).encode(), "application/json"


def claude_tool(step):
    if "run" in step:
        return "Bash", {"command": step["run"]}
    if "write" in step:
        return "Write", {"file_path": step["write"], "content": step["text"]}
    if "ask" in step:
        options = [{"label": label, "description": f"Use {label}"} for label in step["options"]]
        question = {"question": step["ask"], "header": "Choice", "options": options, "multiSelect": False}
        return "AskUserQuestion", {"questions": [question]}
    return step.get("tool"), step.get("input")


def anthropic(request):
    history = []
    for message in request["messages"]:
        content = message["content"]
        for block in [{"text": content}] if isinstance(content, str) else content:
            if message["role"] == "user":
                history.append(None if block.get("type") == "tool_result" else block.get("text", ""))
    # Requests without tools are for titles and the like.
    step = next_step(history) if request.get("tools") else {"say": "A title"}
    if "fail" in step:
        return refusal(step["fail"])
    (tool, arguments), blocks = claude_tool(step), []
    if "say" in step:
        blocks.append(({"type": "text", "text": ""}, {"type": "text_delta", "text": step["say"]}))
    if tool:
        call = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": tool, "input": {}}
        blocks.append((call, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}))
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "content": []}
    stream = [{"type": "message_start", "message": {**message, "model": request["model"], "usage": USAGE}}]
    for index, (block, delta) in enumerate(blocks):
        stream += [
            {"type": "content_block_start", "index": index, "content_block": block},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    end = {"type": "message_delta", "delta": {"stop_reason": "tool_use" if tool else "end_turn"}, "usage": USAGE}
    return 200, events(*stream, end, {"type": "message_stop"}), "text/event-stream"


def codex_call(step):
    if "write" in step:
        lines = "".join(f"+{line}\n" for line in step["text"].splitlines())
        patch = f"*** Begin Patch\n*** Add File: {step['write']}\n{lines}*** End Patch\n"
        return {"type": "custom_tool_call", "name": "apply_patch", "input": patch}
    if "run" in step:
        name, arguments = "exec_command", {"cmd": step["run"], "yield_time_ms": 30000}
    elif "ask" in step:
        question = {"title": step["ask"], "options": step["options"]}
        name, arguments = "request_user_input_async", {"questions": [question]}
    else:
        name, arguments = step.get("tool"), step.get("input")
    return name and {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}


def openai(request):
    history = []
    for item in request["input"]:
        if item.get("type", "").endswith("_call_output"):
            history.append(None)
        elif item.get("role") == "user":
            history.append("".join(part.get("text", "") for part in item["content"]))
    is_for_title = any(text and text.startswith("Generate a concise") for text in history)
    step, items = {"say": "A title"} if is_for_title else next_step(history), []
    if "fail" in step:
        return refusal(step["fail"])
    call = codex_call(step)
    if "say" in step:
        content = [{"type": "output_text", "text": step["say"]}]
        items.append({"type": "message", "role": "assistant", "id": f"msg_{uuid.uuid4().hex}", "content": content})
    if call:
        items.append({**call, "call_id": f"call_{uuid.uuid4().hex}"})
    response = {"id": f"resp_{uuid.uuid4().hex}", "usage": {**USAGE, "total_tokens": sum(USAGE.values())}}
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    stream = [{"type": "response.created", "response": response}, *done]
    return 200, events(*stream, {"type": "response.completed", "response": response}), "text/event-stream"


APIS = {("api.anthropic.com", "/v1/messages"): anthropic, ("api.openai.com", "/v1/responses"): openai}
