"""The client that the MCP conformance suite drives: it does each scenario's steps with `termigo mcp`.

Usage: mcp_conformance.py BINARY URL
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

# The suite's authorization server knows this document.
CLIENT_DOCUMENT = "https://conformance-test.local/client-metadata.json"
SAMPLES: dict[str, object] = {"number": 2, "integer": 2, "boolean": True}


def main(binary: str, url: str, home: str) -> None:
    scenario = os.environ.get("MCP_CONFORMANCE_SCENARIO", "")
    context: dict[str, Any] = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    oauth = {
        "clientMetadataUrl": CLIENT_DOCUMENT,
        "clientId": context.get("client_id", ""),
        "clientSecret": context.get("client_secret", ""),
    }
    Path(home, "mcp.json").write_text(json.dumps({"mcpServers": {"suite": {"url": url, "oauth": oauth}}}))
    # curl is the browser, and the user accepts each default or says yes.
    environment = os.environ | {"TERMIGO_HOME": home, "BROWSER": "curl -sL"}
    answers = "" if scenario.startswith("auth/") else ("\n" if "defaults" in scenario else "yes\n") * 50

    def mcp(*words: str) -> str:
        command = [binary, "mcp", *words]
        return subprocess.run(
            command, env=environment, cwd=home, input=answers, stdout=subprocess.PIPE, text=True
        ).stdout

    def sample(tool: dict[str, Any]) -> dict[str, object]:
        schema = tool.get("inputSchema", {})
        kinds = {name: schema.get("properties", {}).get(name, {}).get("type") for name in schema.get("required", [])}
        return {"name": tool["name"], "arguments": {name: SAMPLES.get(kind, "a") for name, kind in kinds.items()}}

    tools = [json.loads(line) for line in mcp("tools", "suite", "--json").splitlines() if line]
    calls = context.get("toolCalls") or [sample(tool) for tool in tools]
    if scenario == "json-schema-2020-12-preservation":
        schema = next(tool["inputSchema"] for tool in tools if "echo" not in tool["name"])
        calls = [{"name": tool["name"], "arguments": {"schema": schema}} for tool in tools if "echo" in tool["name"]]
    for call in calls:
        print(mcp("call", "suite", call["name"], json.dumps(call["arguments"])))
    if scenario == "http-standard-headers":
        mcp("resources", "suite", mcp("resources", "suite").split()[0])
        mcp("prompts", "suite", mcp("prompts", "suite").split()[0].split("__")[-1])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], sys.argv[2], folder)
