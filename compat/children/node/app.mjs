import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const messages = [{ role: "user", content: "Hello" }];

// Asks each SDK for a whole answer and for a stream. The keys and base URLs come from the environment.
export async function answers() {
  const gpt = new OpenAI().chat.completions;
  const claude = new Anthropic().messages;
  const forGpt = { model: "gpt-4o-2024-08-06", messages };
  const forClaude = { model: "claude-sonnet-4-6", max_tokens: 50, messages };
  return [
    (await gpt.create(forGpt)).choices[0].message.content,
    await gpt.stream(forGpt).finalContent(),
    (await claude.create(forClaude)).content[0].text,
    await claude.stream(forClaude).finalText(),
  ];
}
