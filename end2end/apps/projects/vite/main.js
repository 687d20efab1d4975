import "./title.js";

// A published port's name starts with its number.
const api = location.origin.replace("//5173-", "//3000-");

async function call(path, options) {
  document.querySelector("output").textContent = await fetch(api + path, {
    credentials: "include",
    ...options,
  })
    .then((response) => response.text())
    .catch(String);
}

// The browser sends a preflight for each: the first for its method and type, the second for its header.
document.querySelector("#login").onclick = () =>
  call("/session", {
    method: "PUT",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ name: document.querySelector("input").value }),
  });
document.querySelector("#whoami").onclick = () =>
  call("/session", { headers: { "X-Requested-With": "fetch" } });
