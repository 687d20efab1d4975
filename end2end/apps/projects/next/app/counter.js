"use client";
import { useEffect, useState } from "react";

export default function Counter() {
  const [count, setCount] = useState(0);
  // Disabled until it is hydrated, so that no click is lost.
  const [ready, setReady] = useState(false);
  useEffect(() => setReady(true), []);
  return <button disabled={!ready} onClick={() => setCount(count + 1)}>{`Before the edit: ${count}`}</button>;
}
