"""A small application on each SDK and framework.

Each class takes the server's URL, and has those of the `WAYS` that its package offers. A way takes a question and
returns the final text. `label` is its row in docs/clients.md.
"""

from compat.sdks import anthropic_apps, boto3_apps, chat_apps, framework_apps, google_apps

WAYS = ("ask", "ask_async", "stream", "stream_async", "use_tool")
APPS = [app for module in (chat_apps, anthropic_apps, google_apps, boto3_apps, framework_apps) for app in module.APPS]
