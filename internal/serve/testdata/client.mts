// Calls the server through the types that openapi-typescript made of its /openapi.json.
import createClient from "openapi-fetch";
import type { paths } from "./api.js";

declare const process: { argv: string[] };
const [baseUrl, token] = process.argv.slice(2);
const client = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${token}` } });

const asked = await client.POST("/v1/call/api/ask", { body: { question: "why" }, params: { header: { "Cordon-Ref": "ts" } } });
const answer: number | undefined = asked.data?.result;

const shouted = await client.POST("/v1/call/api/shout", { body: { text: { content: btoa("hi\n") } } });

// @ts-expect-error: the types must be exact enough to refuse this, as the server does.
const bad = await client.POST("/v1/call/api/ask", { body: { question: 1 } });

console.log(answer, atob(shouted.data!.result.content).trim(), bad.response.status, bad.error?.error.kind);
