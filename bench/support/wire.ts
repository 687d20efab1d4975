// A socket read into one buffer that is never copied, and a WebSocket on it, so that the client is not the limit.

import { once } from "node:events";
import { connect, type NetConnectOpts, type Socket } from "node:net";

/** What a parser wants next: so many bytes in one piece, or so many handed on (or dropped) as they come. */
export type Need = { take: number } | { stream: number; to?: (piece: Buffer) => void };
export type Parser = Generator<Need, void, Buffer>;

export interface Wire {
  send: (bytes: Buffer) => void;
  close: () => void;
}

export function feeder(parser: Parser): (data: Buffer) => void {
  let [step, held, seen] = [parser.next(), [] as Buffer[], 0];
  return (data) => {
    while (!step.done) {
      const need = step.value;
      const wanted = "take" in need ? need.take : need.stream;
      const piece = data.subarray(0, wanted - seen);
      [data, seen] = [data.subarray(piece.length), seen + piece.length];
      if ("take" in need) held.push(Buffer.from(piece));
      else need.to?.(piece);
      if (seen < wanted) return;
      [step, held, seen] = [parser.next(Buffer.concat(held)), [], 0];
    }
  };
}

const SHARED_BUFFER = Buffer.alloc(1 << 20);

async function openSocket(address: NetConnectOpts, receive: (data: Buffer) => void): Promise<Socket> {
  const callback = (length: number) => {
    receive(SHARED_BUFFER.subarray(0, length));
    return true;
  };
  const socket = connect({ ...address, onread: { buffer: SHARED_BUFFER, callback } });
  await once(socket, "connect");
  return socket.setNoDelay();
}

export async function openUnix(path: string, receive: (data: Buffer) => void): Promise<Wire> {
  const socket = await openSocket({ path }, receive);
  return { send: (bytes) => socket.write(bytes), close: () => socket.destroy() };
}

const [BINARY, PING, PONG] = [2, 9, 10];

/** A client's frame. A mask of zeros leaves the payload as it is. */
function frameOf(opcode: number, payload: Buffer): Buffer {
  const isShort = payload.length < 126;
  const head = Buffer.alloc(isShort ? 6 : 14);
  head.set([0x80 | opcode, 0x80 | (isShort ? payload.length : 127)]);
  if (!isShort) head.writeBigUInt64BE(BigInt(payload.length), 2);
  return Buffer.concat([head, payload]);
}

/** `receive` gets the payloads, in pieces of any size. */
export async function openWebSocket(url: URL, receive: (data: Buffer) => void, cookie = ""): Promise<Wire> {
  const send = (opcode: number, bytes: Buffer) => socket.write(frameOf(opcode, bytes));
  function* frames(): Parser {
    let head = "";
    while (!head.endsWith("\r\n\r\n")) head += (yield { take: 1 }).toString();
    if (!head.startsWith("HTTP/1.1 101")) throw new Error(`${url.pathname} answered ${head}`);
    for (;;) {
      const start = yield { take: 2 };
      let length = start.readUInt8(1);
      if (length === 126) length = (yield { take: 2 }).readUInt16BE();
      else if (length === 127) length = Number((yield { take: 8 }).readBigUInt64BE());
      const opcode = start.readUInt8() & 15;
      if (opcode === PING) send(PONG, yield { take: length });
      else yield { stream: length, to: opcode <= BINARY ? receive : undefined };
    }
  }
  const socket = await openSocket({ host: "127.0.0.1", port: Number(url.port) }, feeder(frames()));
  const request = [
    `GET ${url.pathname}${url.search} HTTP/1.1`,
    `Host: ${url.host}`,
    `Cookie: ${cookie}`,
    "Connection: Upgrade",
    "Upgrade: websocket",
    "Sec-WebSocket-Version: 13",
    `Sec-WebSocket-Key: ${Buffer.alloc(16).toString("base64")}`,
  ];
  socket.write(`${request.join("\r\n")}\r\n\r\n`);
  return { send: (bytes) => send(BINARY, bytes), close: () => socket.destroy() };
}
