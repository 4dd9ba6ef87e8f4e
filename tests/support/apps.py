"""The application under test, in its smallest form."""

GPT = "gpt-4o-2024-08-06"
CLAUDE = "claude-sonnet-4-6"
GEMINI = "gemini-3.8-flash"


def user(text):
    return [{"role": "user", "content": text}]


def ask(client, text="Hello", *, model=GPT, **extra):
    return client.chat.completions.create(model=model, messages=user(text), **extra).choices[0].message.content


async def ask_async(client, text="Hello"):
    return (await client.chat.completions.create(model=GPT, messages=user(text))).choices[0].message.content


def stream(client, text="Hello"):
    for chunk in client.chat.completions.create(model=GPT, messages=user(text), stream=True):
        if chunk.choices and chunk.choices[0].delta.content:
            yield chunk.choices[0].delta.content


def ask_claude(client, text="Hello", **extra):
    return client.messages.create(model=CLAUDE, max_tokens=50, messages=user(text), **extra).content[0].text
