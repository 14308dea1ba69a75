// Draws descriptions of elements into the document, and changes only what differs, so that focus,
// typing and scrolling survive each update. Text only ever becomes a text node, never markup.

const SVG = "http://www.w3.org/2000/svg";

/** Describes an element. `tag` may have classes, as in "p.note". The properties may be left out. */
export function h(tag, ...rest) {
  const hasProps = rest[0]?.constructor === Object && !rest[0].tag;
  const { key, ...props } = hasProps ? rest.shift() : {};
  const [name, ...classes] = tag.split(".");
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return { tag: name, key, props, children: rest.flat() };
}

/** Makes an element's children as they are described. A false one keeps its place, and is empty. */
export function draw(parent, children) {
  const keys = new Set(children.map((child) => child?.key));
  const keyed = new Map();
  const others = [];
  for (const node of [...parent.childNodes]) {
    if (node.drawn?.key === undefined) others.push(node);
    else if (keys.has(node.drawn.key)) keyed.set(node.drawn.key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const child of children) {
    const old = child?.key === undefined ? others.shift() : keyed.get(child.key);
    const node = old && old.drawn?.tag === child?.tag ? old : create(parent, child);
    if (old && old !== node) {
      if (old === next) next = next.nextSibling;
      old.remove();
    }
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
    update(node, child);
  }
  for (const node of others) node.remove();
}

function create(parent, child) {
  if (!child?.tag) return document.createTextNode("");
  const isSvg = child.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function update(node, child) {
  if (!child?.tag) {
    const text = String(child || "");
    if (node.data !== text) node.data = text;
    return;
  }
  const before = node.drawn?.props ?? {};
  const { afterDraw, ...props } = child.props;
  node.drawn = { ...child, props };
  draw(node, child.children);
  for (const name of Object.keys({ ...before, ...props })) {
    if (props[name] !== before[name]) set(node, name, props[name]);
  }
  afterDraw?.(node);
}

function set(node, name, value) {
  if (name.startsWith("on")) node[name] = value;
  else if (name.startsWith("--")) node.style.setProperty(name, value);
  else if (name === "value") {
    if (node !== document.activeElement) node.value = value; // or it would undo what is being typed
  } else if (value === false || value == null) node.removeAttribute(name);
  else node.setAttribute(name, value === true ? "" : value);
}
