"""A program that knows nothing of llmcassette."""

import sys

import anthropic
import boto3
import openai

MESSAGES = [{"role": "user", "content": "Hello"}]

print(openai.OpenAI().chat.completions.create(model="gpt-4o-2024-08-06", messages=MESSAGES).choices[0].message.content)
with anthropic.Anthropic().messages.stream(model="claude-sonnet-4-6", max_tokens=50, messages=MESSAGES) as stream:
    print(stream.get_final_text())
bedrock = boto3.client("bedrock-runtime", region_name="us-east-1", endpoint_url=sys.argv[1])
events = bedrock.converse_stream(
    modelId="us.anthropic.claude-haiku-4-5-20251001-v1:0", messages=[{"role": "user", "content": [{"text": "Hello"}]}]
)["stream"]
print("".join(event["contentBlockDelta"]["delta"]["text"] for event in events if "contentBlockDelta" in event))
