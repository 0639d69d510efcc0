// Checks the page's types and the manual's table of methods against the gateway's declarations, which a Rust test
// pipes in as JSON. With UPDATE_METHOD_TYPES set, it rewrites the types.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import { compile } from "json-schema-to-typescript";

const TYPES = new URL("methods.d.ts", import.meta.url);
const MANUAL = new URL("../../docs/protocol.md", import.meta.url);
const UPDATE = "UPDATE_METHOD_TYPES=1 tests/run match_the_declarations";
const SCOPE_LETTERS = { Read: "R", Write: "W", Abort: "W", Approve: "W", Manage: "O", Usage: "U", Admin: "A" };
const BANNER = `// Generated from the gateway's declarations of its methods. To rewrite it, run:
// ${UPDATE}

import type { ErrorShape, Message } from "../../gateway/web/assets/state/protocol.js";`;

/** Unlike `{}`, this refuses every field. */
const EMPTY = { tsType: "Record<string, never>" };

const closed = (properties) => ({ type: "object", properties, required: Object.keys(properties) });

/** Drops Rust's names and comments. In a result, an optional field is left out, and so is never null. */
function simplify(schema, isResult) {
  if (typeof schema !== "object") return schema;
  if (schema.tsType) return { tsType: schema.tsType };
  const inner = (child) => simplify(child, isResult);
  const { properties, required = [], items, anyOf, oneOf, allOf } = schema;
  const kept = ["type", "enum", "const", "$ref", "required", "minItems", "maxItems", "additionalProperties"];
  const simple = Object.fromEntries(Object.entries(schema).filter(([key]) => kept.includes(key)));
  if (items) simple.items = Array.isArray(items) ? items.map(inner) : inner(items);
  if (allOf) simple.allOf = allOf.map(inner);
  if (anyOf ?? oneOf) simple.anyOf = (anyOf ?? oneOf).map(inner);
  if (!properties) return schema.type === "object" && !schema.additionalProperties ? EMPTY : simple;
  const field = ([name, child]) => [
    name,
    isResult && !required.includes(name) ? withoutNull(inner(child)) : inner(child),
  ];
  simple.properties = Object.fromEntries(Object.entries(properties).map(field));
  // The generator ignores an object's own fields if it also has alternatives.
  const { anyOf: alternatives, ...own } = simple;
  return alternatives ? { allOf: [own, { anyOf: alternatives }] } : simple;
}

function withoutNull(schema) {
  if (schema.anyOf) return { anyOf: schema.anyOf.filter(({ type }) => type !== "null") };
  return Array.isArray(schema.type) ? { ...schema, type: schema.type.filter((type) => type !== "null") } : schema;
}

function typesOf(methods) {
  const entries = methods.map(({ name, schemas: [params, result] }) => {
    return [name, closed({ params: simplify(params, false), result: simplify(result, true) })];
  });
  const shared = methods.flatMap(({ schemas: [, result] }) => Object.entries(result.definitions ?? {}));
  const definitions = Object.fromEntries(shared.map(([name, schema]) => [name, simplify(schema, true)]));
  const options = {
    bannerComment: BANNER,
    additionalProperties: false,
    style: { printWidth: 120, bracketSpacing: true },
  };
  return compile({ ...closed(Object.fromEntries(entries)), definitions }, "Methods", options);
}

/** Each method in the manual's table, with the letter that its Scope cell starts with. */
function scopesInManual() {
  const table = readFileSync(MANUAL, "utf8").split("| Method | Scope |")[1].split("\n\n")[0];
  const rows = table.split("\n").slice(2);
  return rows.flatMap((row) => {
    const [, names, scope] = row.split("|");
    return names.match(/[\w.]+/g).map((name) => `${name} ${scope.match(/\w+/)?.[0] ?? ""}`);
  });
}

const methods = await json(process.stdin);
const types = await typesOf(methods);
if (process.env.UPDATE_METHOD_TYPES) writeFileSync(TYPES, types);
assert.ok(readFileSync(TYPES, "utf8") === types, `tests/browser/methods.d.ts is out of date. Run: ${UPDATE}`);

const declared = methods.map(({ name, permission }) => `${name} ${permission ? SCOPE_LETTERS[permission] : ""}`);
assert.deepEqual(scopesInManual().sort(), declared.sort());
