"""An MCP server over a file, which stands for a database. Without the file it does not start."""

import json
import sys
from pathlib import Path

from mcp.server import MCPServer

STOCK = json.loads(Path(sys.argv[1]).read_text())
server = MCPServer("stock")


@server.tool()
def stock(sku: str) -> dict[str, int]:
    """How many are left."""
    return {"left": STOCK[sku]}


server.run()
