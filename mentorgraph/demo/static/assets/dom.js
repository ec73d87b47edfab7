// Every element is made here. Strings become text nodes, so nothing from a user or a model is read as HTML.

export function el(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

export const byId = (id) => document.getElementById(id);

// The second click of a double click is ignored, as it could land on whatever the first one brought up.
export function button(label, style, act) {
  return el(`button.${style}`, { type: "button", onclick: (event) => event.detail > 1 || act() }, label);
}

export function badge(state) {
  const element = el("span.badge", {}, state);
  element.dataset.state = state;
  return element;
}

const shown = new WeakMap();

// Redraws only on a change, so that polling takes away neither the focus nor a half-made edit.
export function draw(container, data, render) {
  const key = JSON.stringify(data);
  if (shown.get(container) === key) return;
  shown.set(container, key);
  container.replaceChildren(...render(data));
}

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export function asLabel(name) {
  return name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
}
