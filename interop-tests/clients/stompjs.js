// Drives @stomp/stompjs inside the page that chromium.js serves.

/** @type {typeof import('@stomp/stompjs')} */
const { Client } = Reflect.get(globalThis, 'StompJs');

/** @type {{url: string, verb: string, name: string, bodies: string[]}} */
const { url: address, verb, name, bodies } = await (await fetch('/job')).json();
const url = new URL(address);
const destination = `/queue/${name}`;

/** @type {Promise<unknown>} */
let reported = Promise.resolve();

/**
 * Posts to chromium.js, in the order of the calls.
 * @param {'/print' | '/exit'} path
 * @param {string} body
 */
function report(path, body) {
  reported = reported.then(() => fetch(path, { method: 'POST', body }));
}

const client = new Client({
  brokerURL: `${url.origin}/stomp`,
  connectHeaders: { login: url.username, passcode: url.password },
  reconnectDelay: 100,
  onConnect: verb === 'send' ? send : receive,
  onDisconnect: () => report('/exit', '0'),
  onWebSocketClose: ({ code }) => report('/print', `closed with ${code}`),
  onStompError: (frame) => {
    report('/print', frame.headers.message);
    report('/exit', '1');
  },
});
client.activate();

async function send() {
  for (const body of bodies) {
    await new Promise((resolve) => {
      client.watchForReceipt('sent', () => setTimeout(resolve));
      client.publish({ destination, body, headers: { persistent: 'true', receipt: 'sent' } });
    });
  }
  await client.deactivate();
}

function receive() {
  client.subscribe(destination, (message) => {
    if (message.body !== 'keep') message.ack();
    report('/print', `got ${message.body}`);
    if (message.body === 'end') client.deactivate();
  }, { ack: 'client-individual' });
}

export {};
