// @ts-check
// Prints three IDs from a flakelease sidecar.
import process from "node:process";

const sidecar = process.env.SIDECAR_URL ?? "http://127.0.0.1:7600";

/**
 * Fetches new IDs. Keep them as strings or BigInts: a Number would round them.
 * @param {number} count
 * @returns {Promise<string[]>}
 */
async function nextIds(count) {
  const answer = await fetch(`${sidecar}/v1/ids?count=${count}`, {
    signal: AbortSignal.timeout(5000),
  });
  const body = await answer.json();
  if (!answer.ok) throw new Error(body.error.message);
  return body.ids;
}

console.log((await nextIds(3)).join("\n"));
