"""A text-only planner: it calls the first tool with the user's words, then repeats the tool's reply."""

import json

from tests.support.server import Loopback


class FakePlanner(Loopback):
    def __init__(self, **arguments):
        self.arguments, self.requests = arguments, []

    def respond(self, handler, raw):
        self.requests.append(raw)
        body = json.loads(raw)
        last = body["messages"][-1]
        if last["role"] == "tool":
            message = {"role": "assistant", "content": last["content"]}
        else:
            text = last["content"] if isinstance(last["content"], str) else last["content"][0]["text"]
            arguments = json.dumps({"question": text} | self.arguments)
            function = {"name": body["tools"][0]["function"]["name"], "arguments": arguments}
            call = {"index": 0, "id": f"call-{len(self.requests)}", "type": "function", "function": function}
            message = {"role": "assistant", "content": "", "tool_calls": [call]}
        choice = {"index": 0, "finish_reason": "stop", "delta" if body.get("stream") else "message": message}
        reply = {"id": f"reply-{len(self.requests)}", "model": "planner", "choices": [choice]}
        if body.get("stream"):
            events = f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n"
            handler.send(200, events.encode(), **{"Content-Type": "text/event-stream"})
        else:
            handler.send(200, reply)
