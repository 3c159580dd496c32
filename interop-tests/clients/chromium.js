// Runs stompjs.js in headless Chromium, and prints what the page reports.

import { spawn } from 'node:child_process';
import { X509Certificate, createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { fail, job } from './job.js';

/** @param {string} path */
const script = (path) => ({ type: 'text/javascript', content: readFileSync(new URL(path, import.meta.url), 'utf8') });

/** @type {Record<string, {type: string, content: string} | undefined>} */
const files = {
  '/': { type: 'text/html', content: '<script src="library.js"></script><script type="module" src="stompjs.js"></script>' },
  '/library.js': script('node_modules/@stomp/stompjs/bundles/stomp.umd.js'),
  '/stompjs.js': script('stompjs.js'),
  '/job': { type: 'application/json', content: JSON.stringify(job) },
};

/** Chromium has no flag for a certificate authority, but can be told to trust one key. */
function serverKeyHash() {
  const { publicKey } = new X509Certificate(readFileSync(process.env.SERVER_CERT_FILE ?? ''));
  return createHash('sha256').update(publicKey.export({ type: 'spki', format: 'der' })).digest('base64');
}

/** @param {string} page */
function browse(page) {
  const browser = spawn('chromium', [
    '--headless', '--disable-gpu', '--disable-quic', '--no-first-run', '--disable-sync',
    '--disable-background-networking', '--disable-component-update', '--no-proxy-server',
    '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
    `--user-data-dir=${process.cwd()}/profile`, `--ignore-certificate-errors-spki-list=${serverKeyHash()}`,
    ...(process.getuid?.() === 0 ? ['--no-sandbox'] : []),
    page,
  ], { stdio: ['ignore', 'ignore', 'pipe'] });
  browser.on('error', fail);
  // Chromium's children outlive it and still write to the profile. The pipe closes when the last has gone.
  browser.stderr.resume();
  browser.on('close', () => (browser.killed ? process.exit() : fail('Chromium exited')));
  return browser;
}

const server = createServer().listen(0, '127.0.0.1', () => {
  const { port } = /** @type {import('node:net').AddressInfo} */ (server.address());
  const browser = browse(`http://127.0.0.1:${port}/`);
  server.on('request', async (request, response) => {
    if (request.url === '/print') console.log(await text(request));
    if (request.url === '/exit') {
      process.exitCode = Number(await text(request));
      browser.kill();
    }
    const file = files[request.url ?? ''];
    response.setHeader('content-type', `${file?.type ?? 'text/plain'}; charset=utf-8`).end(file?.content);
  });
});
