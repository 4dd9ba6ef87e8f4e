"""An MCP server whose one tool calls a model."""

import sys

import openai
from mcp.server import MCPServer

server = MCPServer("summaries")


@server.tool()
async def summarize(text: str) -> str:
    client = openai.AsyncOpenAI(base_url=sys.argv[1])
    reply = await client.chat.completions.create(
        model="gpt-4o-2024-08-06", messages=[{"role": "user", "content": text}]
    )
    return reply.choices[0].message.content


server.run()
