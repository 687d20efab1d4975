// Connecting takes five round trips. A link's page spends them while its WASM is still on its way.

/** All that a client says before the server describes its screen: the version, no security, shared. */
const HANDSHAKE = new TextEncoder().encode("RFB 003.008\n\x01\x01");
const KEEP_MILLIS = 15_000;

let waiting: { socket: WebSocket; heard: unknown[] } | undefined;

export function connectEarly(path: string): void {
  const socket = new WebSocket(location.origin.replace("http", "ws") + path);
  const heard: unknown[] = [];
  socket.binaryType = "arraybuffer";
  // noVNC may take the socket over before it opens, and replaces `onopen`.
  const send = socket.send.bind(socket);
  socket.addEventListener("open", () => send(HANDSHAKE));
  socket.onmessage = (event) => heard.push(event.data);
  waiting = { socket, heard };
  setTimeout(() => take()?.socket.close(), KEEP_MILLIS);
}

function take(): typeof waiting {
  const taken = waiting;
  waiting = undefined;
  return taken;
}

/** Call `catchUp` once noVNC listens. On an early socket it then hears what it missed. */
export function openSocket(url: string): { socket: WebSocket; catchUp: () => void } {
  const early = take();
  if (early?.socket.url !== url || early.socket.readyState > WebSocket.OPEN) {
    early?.socket.close();
    return { socket: new WebSocket(url), catchUp: () => undefined };
  }
  const { socket, heard } = early;
  // A new handler would otherwise take this one's place, ahead of the listener that pauses the socket.
  socket.onmessage = null;
  const send = socket.send.bind(socket);
  let alreadySaid = HANDSHAKE.length;
  // noVNC sends each step of the handshake by itself.
  socket.send = (data: Uint8Array<ArrayBuffer>) =>
    alreadySaid > 0 ? (alreadySaid -= data.length) : send(data);
  const catchUp = () => heard.forEach((data) => socket.dispatchEvent(new MessageEvent("message", { data })));
  return { socket, catchUp };
}
