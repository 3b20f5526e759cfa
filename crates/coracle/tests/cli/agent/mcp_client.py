import asyncio
import os
import subprocess
import sys

import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

CORACLE = sys.argv[1]
READS = ["overview", "get", "logs", "diagnose", "explain"]


def server(grants):
    environment = {**os.environ, "CORACLE_AGENT_ALLOW": grants}
    return stdio_client(StdioServerParameters(command=CORACLE, args=["agent", "mcp"], env=environment))


async def text(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).content[0].text


async def confirm(client, *command, **more):
    plan = (await client.call_tool("plan", {"command": command, "json": True, **more})).structured_content
    return await text(client, "confirm", plan=plan["plan"], digest=plan["digest"])


async def read_only():
    async with Client(server("")) as client:
        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == READS
        assert all(tool.annotations.read_only_hint for tool in tools)
        result = await client.call_tool("get", {"targets": ["nodes"], "fields": ["status"], "limit": 5})
        shell = subprocess.check_output([CORACLE, "agent", "get", "nodes", "--fields", "status"], text=True)
        assert (result.content[0].text, result.structured_content) == (shell, None)
        assert "3/3 ready" in await text(client, "overview")
        assert "allocatable" in await text(client, "get", action="describe", targets=["node/node-1"])
        assert "problems: []" in await text(client, "diagnose", all_namespaces=True)
        assert "allowed: true" in await text(client, "diagnose", action="auth can-i", verb="get", target=["pods"])
        assert "ObjectMeta" in await text(client, "explain", path="pod")
        assert "RESOURCE_NOT_FOUND" in await text(client, "logs", target="--kubeconfig=other")
        assert (await client.call_tool("get", {"targets": ["pods"], "kubeconfig": "other"})).is_error
    print("read-only")


async def writes(mode):
    async with Client(server("write,delete,copy"), mode=mode) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert list(tools) == READS + ["plan", "confirm", "session"]
        assert [name for name, tool in tools.items() if tool.annotations.destructive_hint] == ["confirm"]
        manifest = "{apiVersion: v1, kind: Namespace, metadata: {name: %s}}" % mode
        assert "state: complete" in await confirm(client, "apply", "-f", "-", input=manifest)
        assert "APPROVAL_REQUIRED" in await confirm(client, "delete", "ns", mode)
        assert f"delete namespace/{mode}" in await text(client, "plan", command=["plans"])
        os.makedirs("sent", exist_ok=True)
        open("sent/.env", "w").close()
        assert "hidden files" in await text(client, "plan", command=["cp", "sent", "web:/tmp/"])
        assert "sessions: []" in await text(client, "session")
        assert "USAGE" in await text(client, "plan", command=["approve", "a"])
        assert "USAGE" in await text(client, "plan", command=["create", "ns", "a", "--context", "a"])
        assert "PATH_REFUSED" in await text(client, "plan", command=["create", "cm", "a", "--from-file", "config"])
        assert "PATH_REFUSED" in await text(client, "plan", command=["apply", "-f", "config"])

    answers = [("decline", None), ("accept", {"approve": False}), ("accept", {"approve": True})]

    async def ask(context, question):
        assert f"namespace/{mode} is deleted" in question.message
        action, content = answers.pop(0)
        return types.ElicitResult(action=action, content=content)

    async with Client(server("write,delete"), mode=mode, elicitation_callback=ask) as client:
        assert (client.protocol_version >= "2026-07-28") == (mode == "auto")
        for expected in ["APPROVAL_REQUIRED", "APPROVAL_REQUIRED", "state: complete"]:
            assert expected in await confirm(client, "delete", "ns", mode)
    print("writes", mode)


async def over_http():
    token = os.urandom(16).hex()
    environment = {**os.environ, "CORACLE_AGENT_MCP_TOKEN": token}
    command = [CORACLE, "agent", "mcp", "--http", "127.0.0.1:0"]
    assert subprocess.run(command, capture_output=True).returncode == 2
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            url, known = process.stdout.readline().split('"')[1], {"Authorization": f"Bearer {token}"}
            for headers, status in [({}, 401), ({**known, "Origin": "http://a.test"}, 403), ({**known, "Host": "a.test"}, 403)]:
                async with httpx2.AsyncClient(trust_env=False) as http:
                    assert (await http.post(url, json={}, headers=headers)).status_code == status, headers
            async with httpx2.AsyncClient(headers=known, trust_env=False) as http:
                async with Client(streamable_http_client(url, http_client=http)) as client:
                    assert "3/3 ready" in await text(client, "overview")
        finally:
            process.kill()
    print("http")


for part in [read_only(), writes("legacy"), writes("auto"), over_http()]:
    asyncio.run(part)
