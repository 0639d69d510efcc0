"""Uses the gateway through OpenAI's Python SDK. sdks.rs gives the pods and the model's cues."""

import itertools
import json
import sys
import uuid

import openai
import pydantic

given = json.loads(sys.argv[1])
clients = itertools.cycle([openai.OpenAI(base_url=url, api_key=given["key"]) for url in given["urls"]])


def user(content):
    return {"role": "user", "content": content}


def create(messages, **options):
    return next(clients).chat.completions.create(model="openclaw", messages=messages, **options)


def streamed(messages, **options):
    with next(clients).chat.completions.stream(model="openclaw", messages=messages, **options) as stream:
        return stream.get_final_completion()


def raises(kind, call):
    try:
        call()
    except kind as error:
        return error
    raise AssertionError(f"no {kind.__name__}")


ids = [model.id for model in next(clients).models.list()]
assert ids == ["openclaw", "openclaw/default", "openclaw/main", "openclaw/messages", "openclaw/responses"], ids
assert next(clients).models.retrieve("openclaw/main").id == "openclaw/main"

first = create([user(given["chat"])])
openai.types.chat.ChatCompletion.model_validate(first.to_dict())
assert (first.choices[0].message.content, first.usage.total_tokens) == ("a0", 14), first
second = streamed([user(given["chat"]), first.choices[0].message, user("more")], stream_options={"include_usage": True})
assert (second.choices[0].message.content, second.usage.completion_tokens) == ("a1", 3), second
create([user([{"type": "text", "text": given["chat"]}, {"type": "image_url", "image_url": {"url": given["image"]}}])])
headers = {"Idempotency-Key": str(uuid.uuid4())}
assert create([user(given["chat"])], extra_headers=headers) == create([user(given["chat"])], extra_headers=headers)

for ask in (create, streamed):
    messages = [user(given["tools"])]
    choice = ask(messages, tools=given["weather"]).choices[0]
    [call] = choice.message.tool_calls
    assert (choice.finish_reason, json.loads(call.function.arguments)) == ("tool_calls", {"city": "Oslo"}), choice
    messages += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": "-3 C"}]
    assert ask(messages, tools=given["weather"]).choices[0].message.content == "cold"


class Place(pydantic.BaseModel):
    city: str


parsed = next(clients).chat.completions.parse(model="openclaw", messages=[user(given["json"])], response_format=Place)
assert parsed.choices[0].message.parsed == Place(city="Oslo"), parsed

raises(openai.AuthenticationError, next(clients).with_options(api_key="wrong").models.list)
assert raises(openai.BadRequestError, lambda: create([user("hi")], n=2)).code == "unsupported_parameter"
raises(openai.InternalServerError, lambda: create([user(given["failing"])]))
assert raises(openai.APIError, lambda: streamed([user(given["failing"])])).type == "api_error"

with create([user(given["hanging"])], stream=True) as chunks:
    assert any(chunk.choices[0].delta.content == "partial" for chunk in chunks)
