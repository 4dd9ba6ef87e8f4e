import agents
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from compat.sdks.weather import weather
from tests.support.apps import CLAUDE, GPT, user

agents.set_tracing_disabled(True)


class LangChain:
    label = "LangChain, `ChatOpenAI`"

    def __init__(self, url):
        self.model = ChatOpenAI(model=GPT, base_url=f"{url}/v1")

    def ask(self, question):
        return self.model.invoke(question).text

    async def ask_async(self, question):
        return (await self.model.ainvoke(question)).text

    def stream(self, question):
        return "".join(chunk.text for chunk in self.model.stream(question))

    async def stream_async(self, question):
        return "".join([chunk.text async for chunk in self.model.astream(question)])

    def use_tool(self, question):
        return create_agent(self.model, [weather]).invoke({"messages": user(question)})["messages"][-1].text


class LangChainToAnthropic(LangChain):
    label = "LangChain, `ChatAnthropic`"

    def __init__(self, url):
        self.model = ChatAnthropic(model=CLAUDE, base_url=url)


class PydanticAI:
    label = "pydantic-ai, OpenAI Responses"

    def __init__(self, url):
        self.agent = pydantic_ai.Agent(self.model(url), tools=[weather])

    def model(self, url):
        return OpenAIResponsesModel(GPT, provider=OpenAIProvider(base_url=f"{url}/v1"))

    def ask(self, question):
        return self.agent.run_sync(question).output

    async def ask_async(self, question):
        return (await self.agent.run(question)).output

    def stream(self, question):
        return "".join(self.agent.run_stream_sync(question).stream_text(delta=True))

    async def stream_async(self, question):
        async with self.agent.run_stream(question) as result:
            return "".join([text async for text in result.stream_text(delta=True)])

    use_tool = ask


class PydanticAIToAnthropic(PydanticAI):
    label = "pydantic-ai, Anthropic"

    def model(self, url):
        return AnthropicModel(CLAUDE, provider=AnthropicProvider(base_url=url))


class OpenAIAgents:
    label = "OpenAI Agents SDK"

    def __init__(self, url):
        model = agents.OpenAIResponsesModel(GPT, openai.AsyncOpenAI(base_url=f"{url}/v1"))
        self.agent = agents.Agent("forecaster", model=model, tools=[agents.function_tool(weather)])

    def ask(self, question):
        return agents.Runner.run_sync(self.agent, question).final_output

    async def ask_async(self, question):
        return (await agents.Runner.run(self.agent, question)).final_output

    async def stream_async(self, question):
        events = agents.Runner.run_streamed(self.agent, question).stream_events()
        raw = [event.data async for event in events if event.type == "raw_response_event"]
        return "".join(event.delta for event in raw if event.type == "response.output_text.delta")

    use_tool = ask


APPS = [LangChain, LangChainToAnthropic, PydanticAI, PydanticAIToAnthropic, OpenAIAgents]
