"""A server that speaks OpenAI's chat protocol. The key goes from the environment to the client, and nowhere else."""

import os
from functools import cached_property
from typing import Any

from topictree.errors import Cure, InputError, Setting, TopicTreeError
from topictree.pipeline.settings.sections import NameSettings
from topictree.pipeline.storage.stores import without_credentials

KEY_VARIABLE = "OPENAI_API_KEY"


class Server:
    def __init__(self, settings: NameSettings) -> None:
        if not settings.endpoint or not settings.model:
            example = Setting("names.endpoint", "http://localhost:8080/v1"), Setting("names.model", "NAME")
            raise InputError("No language model is chosen, so nothing was sent.", Cure("Give {} and {}.", *example))
        self._settings, self._address = settings, without_credentials(settings.endpoint)
        try:
            import openai
        except ImportError:
            raise InputError("`name` needs OpenAI's client. Run `pip install 'topictree[names]'`.") from None
        self._openai: Any = openai
        self._takes_schemas = True

    def reply(self, messages: list[dict[str, str]], schema: dict[str, Any]) -> str:
        """Empty if it is no reply. An error's own message is never quoted, since a server may repeat the key in it."""
        openai, settings = self._openai, self._settings
        request: dict[str, Any] = {"model": settings.model, "messages": messages}
        if self._takes_schemas:
            request["response_format"] = {"type": "json_schema", "json_schema": {"name": "topics", "schema": schema}}
        try:
            response = self._client.chat.completions.with_raw_response.create(**request)
        except openai.APIConnectionError as error:
            fault = "did not answer in time" if isinstance(error, openai.APITimeoutError) else "cannot be reached"
            raise TopicTreeError(
                f"{self._address} {fault}. The answers so far are kept, so run the command again."
            ) from None
        except openai.APIStatusError as error:
            if self._takes_schemas and error.status_code in (400, 422):
                self._takes_schemas = False
                return self.reply(messages, schema)
            raise self._refusal(error.status_code) from None
        try:
            content = response.parse().choices[0].message.content
        except (AttributeError, IndexError, TypeError, ValueError, openai.OpenAIError):
            return ""
        content = content if isinstance(content, str) else ""
        return content.replace(self._key, "…") if len(self._key) > len("none") else content

    @property
    def _key(self) -> str:
        return os.environ.get(KEY_VARIABLE, "").strip() or "none"  # a local server needs none

    @cached_property
    def _client(self) -> Any:
        """It repeats a request after a rate limit, a time-out or a server's error, and waits as long as it is told."""
        settings = self._settings
        if not self._key.isascii() or not self._key.isprintable():
            raise InputError(f"{KEY_VARIABLE} has characters that no key has. Set it again.")
        return self._openai.OpenAI(
            base_url=settings.endpoint, api_key=self._key, timeout=settings.timeout, max_retries=settings.retries
        )

    def _refusal(self, status: int) -> TopicTreeError:
        start = f"{self._address} answered with HTTP {status}."
        if status in (401, 403):
            return InputError(f"{start} Set {KEY_VARIABLE} to a key that it accepts.")
        if status == 404:
            return InputError(f"{start} Check names.model, and names.endpoint, which usually ends in /v1.")
        if status in (400, 413, 422):
            return InputError(f"{start} Check names.model. If its context is short, lower names.nodes_at_once.")
        return TopicTreeError(f"{start} The answers so far are kept, so run the command again later.")
