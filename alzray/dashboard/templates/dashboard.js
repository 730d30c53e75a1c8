const PAUSE_MS = 2000;
const trouble = document.getElementById("trouble");

async function refresh() {
  const reply = await fetch(location.href).catch(() => {
    throw new Error("alzray dashboard does not answer.");
  });
  const text = await reply.text();
  if (!reply.ok) throw new Error(text);
  // Only the body: the head's style carries this reply's nonce, which the page would refuse.
  const fresh = new DOMParser().parseFromString(text.slice(text.indexOf("<body>")), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next.isEqualNode(part)) part.replaceChildren(...next.childNodes);
  }
}

async function poll() {
  const started = performance.now();
  if (!document.hidden) {
    try {
      await refresh();
      trouble.hidden = true;
    } catch (error) {
      trouble.textContent = `This page is out of date. ${error.message}`;
      trouble.hidden = false;
    }
  }
  // A large run or a slow bucket is asked less often.
  setTimeout(poll, Math.min(30000, Math.max(PAUSE_MS, 5 * (performance.now() - started))));
}

setTimeout(poll, PAUSE_MS);
