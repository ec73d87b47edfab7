// Reads as much of a JSON Schema as a form needs. The server checks the rest.

import { isFields } from "./values.js";

/** @import { Fields, Json } from "./types.js" */

const MAX_REFERENCES = 20;

/** One schema, with references followed and "this or null" read as `isNullable`. */
export function flatten(/** @type {Json} */ schema, /** @type {Fields} */ root, followed = 0) {
  if (!isFields(schema) || followed > MAX_REFERENCES) return {};
  const { $ref, allOf, anyOf, oneOf, ...own } = schema;
  const inner = (/** @type {Json} */ part) => flatten(part, root, followed + 1);
  if ($ref) {
    const target = $ref
      .split("/")
      .slice(1)
      .reduce((place, name) => place?.[name], root);
    return { ...inner(target), ...own };
  }
  if (allOf?.length === 1) return { ...inner(allOf[0]), ...own };

  const options = anyOf ?? oneOf ?? (Array.isArray(own.type) ? own.type.map((type) => ({ type })) : null);
  if (!options) return "const" in own ? { ...own, enum: [own.const] } : own;
  const real = options.filter((option) => option.type !== "null").map(inner);
  const rest = { ...own, isNullable: real.length < options.length };
  if (real.length === 1) return { ...real[0], ...rest, type: real[0].type };
  if (real.every((option) => option.enum)) return { ...rest, enum: real.flatMap((option) => option.enum) };
  // A decimal is a number or its digits, and only the digits are exact.
  const isDecimal = real.length === 2 && real[0].type === "number" && real[1].type === "string";
  return { ...rest, type: isDecimal ? "string" : undefined };
}

/** Which kind of control a value gets. What no other kind can hold is edited as JSON. */
export function kindOf(/** @type {Fields} */ schema, /** @type {Json} */ value, /** @type {number} */ depth) {
  const isBlank = value === undefined || value === null;
  const type = schema.type ?? (schema.properties ? "object" : isBlank ? "" : typeof value);
  if (schema.enum && (isBlank || schema.enum.includes(value))) return "choice";
  if (type === "boolean") return "choice";
  if (type === "integer" || type === "number") return "number";
  if (type === "string" && (isBlank || typeof value === "string")) return "text";
  // A schema may refer to itself, so fields that have no value yet are opened only near the top.
  if (type === "object" && (isFields(value) ? schema.properties : isBlank && schema.properties && depth < 3))
    return "group";
  if (type === "array" && isFields(schema.items) && (isBlank || Array.isArray(value))) return "list";
  return "json";
}
