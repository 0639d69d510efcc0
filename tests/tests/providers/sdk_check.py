"""sdk_check.py URL CUE REQUESTS: the providers' own code reads the stand-ins and our requests.

The SDKs validate each event against their types. The cue's script reasons, says "Looking." and
calls `read`. REQUESTS is a file with a list of requests that the gateway made to Mistral.
"""

import json
import sys
from pathlib import Path
from typing import Any

import anthropic
import openai
from mistral_common.exceptions import MistralCommonException
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.protocol.instruct.validator import (
    MistralRequestValidatorV3,
    ValidationMode,
)

TEXT = "Looking."
ARGUMENTS = {"path": "a"}


def read_chat(client: openai.OpenAI, cue: str) -> None:
    with client.chat.completions.stream(
        model="m",
        messages=[{"role": "user", "content": cue}],
        stream_options={"include_usage": True},
    ) as stream:
        completion = stream.get_final_completion()
    message = completion.choices[0].message
    assert message.content == TEXT and message.tool_calls
    assert json.loads(message.tool_calls[0].function.arguments) == ARGUMENTS
    assert completion.usage and completion.usage.completion_tokens == 3


def read_responses(client: openai.OpenAI, cue: str) -> None:
    with client.responses.stream(
        model="m",
        input=[{"role": "user", "content": cue}],
        store=False,
        include=["reasoning.encrypted_content"],
    ) as stream:
        response = stream.get_final_response()
    reasoning, _, call = response.output
    assert reasoning.type == "reasoning" and reasoning.encrypted_content == "signed"
    assert response.output_text == TEXT
    assert call.type == "function_call" and json.loads(call.arguments) == ARGUMENTS


def read_messages(client: anthropic.Anthropic, cue: str) -> None:
    with client.messages.stream(
        model="m",
        max_tokens=100,
        messages=[{"role": "user", "content": [{"type": "text", "text": cue}]}],
    ) as stream:
        thinking, text, call = stream.get_final_message().content
    assert thinking.type == "thinking" and thinking.signature == "signed"
    assert text.type == "text" and text.text == TEXT
    assert call.type == "tool_use" and call.input == ARGUMENTS


def mistral_refusal(body: dict[str, Any]) -> str | None:
    request = ChatCompletionRequest.from_openai(
        messages=body["messages"], tools=body["tools"], model=body["model"]
    )
    try:
        MistralRequestValidatorV3(ValidationMode.serving).validate_request(request)
    except MistralCommonException as error:
        return str(error)
    return None


def check_mistral(requests: list[dict[str, Any]]) -> None:
    for body in requests:
        refusal = mistral_refusal(body)
        assert refusal is None, refusal
    # Without the assistant's message before the last one, the validator must object.
    del requests[-1]["messages"][-2]
    assert "after role 'tool'" in str(mistral_refusal(requests[-1]))


def main(url: str, cue: str, requests: str) -> None:
    client = openai.OpenAI(base_url=url, api_key="k", _strict_response_validation=True)
    read_chat(client, cue)
    read_responses(client, cue)
    read_messages(
        anthropic.Anthropic(
            base_url=url.removesuffix("/v1"),
            api_key="k",
            _strict_response_validation=True,
        ),
        cue,
    )
    check_mistral(json.loads(Path(requests).read_text()))


if __name__ == "__main__":
    main(*sys.argv[1:])
