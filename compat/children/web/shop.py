import openai
from fastapi import FastAPI

app = FastAPI()
client = openai.AsyncOpenAI()


@app.post("/chat")
async def chat(ticket: dict):
    messages = [{"role": "user", "content": ticket["text"]}]
    reply = await client.chat.completions.create(model="gpt-4o-2024-08-06", messages=messages)
    return reply.choices[0].message.content
