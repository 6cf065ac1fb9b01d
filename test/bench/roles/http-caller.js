import { Pool } from "undici";
import { echoLoad } from "../lib/load.js";

export default function ({ payload: bytes, url, token }) {
  const pool = new Pool(url);
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  return echoLoad(bytes, async (payload) => {
    const { body } = await pool.request({
      method: "POST",
      path: "/v1/call/echo",
      headers,
      body: JSON.stringify(payload),
    });
    return body.json();
  });
}
