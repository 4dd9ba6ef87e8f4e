from google import genai

from compat.sdks.weather import weather
from tests.support.apps import GEMINI


class Gemini:
    label = "google-genai"

    def __init__(self, url, **http_options):
        self.client = self.connect(http_options={"base_url": url, **http_options})

    def connect(self, **options):
        return genai.Client(**options)

    async def close(self):
        await self.client.aio.aclose()

    def ask(self, question):
        return self.client.models.generate_content(model=GEMINI, contents=question).text

    async def ask_async(self, question):
        return (await self.client.aio.models.generate_content(model=GEMINI, contents=question)).text

    def stream(self, question):
        chunks = self.client.models.generate_content_stream(model=GEMINI, contents=question)
        return "".join(chunk.text for chunk in chunks)

    async def stream_async(self, question):
        chunks = await self.client.aio.models.generate_content_stream(model=GEMINI, contents=question)
        return "".join([chunk.text async for chunk in chunks])

    def use_tool(self, question):
        return self.client.chats.create(model=GEMINI, config={"tools": [weather]}).send_message(question).text


class GeminiOnVertex(Gemini):
    label = "google-genai, on Vertex"

    def connect(self, **options):
        return genai.Client(vertexai=True, project="shop", location="us-central1", **options)


APPS = [Gemini, GeminiOnVertex]
