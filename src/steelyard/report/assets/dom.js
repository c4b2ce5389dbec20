// DOM helpers. Strings become text nodes, so user-supplied text is never parsed as markup.
"use strict";

const query = (selector, parent = document) => parent.querySelector(selector);
const queryAll = (selector, parent = document) => [...parent.querySelectorAll(selector)];

// Empty `children` (null, false or "") are omitted.
function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function createButton(label, onClick) {
  const button = createElement("button", "link", label);
  button.addEventListener("click", onClick);
  return button;
}

// `color` is the name of a custom property in theme.css.
function createGlyph(glyph, color) {
  const element = createElement("span", "glyph", glyph);
  element.style.color = `var(--${color})`;
  element.ariaHidden = "true";
  return element;
}

function addCopyButton(block) {
  const button = createButton("Copy", async () => {
    getSelection().selectAllChildren(query("pre", block));
    // Where the clipboard is unavailable, the selection remains for the user to copy.
    await navigator.clipboard?.writeText(query("pre", block).textContent).catch(() => {});
  });
  query("figcaption", block).append(button);
}
