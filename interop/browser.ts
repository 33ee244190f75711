// Stands in for a browser: `node browser.ts URL` follows redirects on loopback, with cookies.

const cookies = new Map<string, string>();
let next = process.argv[2];
while (next) {
  const url = new URL(next);
  if (url.hostname !== "127.0.0.1") throw new Error(`${url.host} is not on loopback`);
  const headers = { cookie: [...cookies.values()].join("; ") };
  const response = await fetch(url, { headers, redirect: "manual" });
  for (const cookie of response.headers.getSetCookie()) {
    const [pair = ""] = cookie.split(";");
    cookies.set(pair.slice(0, pair.indexOf("=")), pair);
  }
  if (response.status >= 400) throw new Error(await response.text());
  const location = response.headers.get("location");
  next = location ? new URL(location, url).href : undefined;
}
