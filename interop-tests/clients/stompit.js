// Drives stompit.

import stompit from 'stompit';
import { authority, fail, job } from './job.js';

const { url, verb, name, bodies } = job;
const destination = `/queue/${name}`;

const server = {
  host: url.hostname,
  port: Number(url.port),
  connectHeaders: { host: '/', login: url.username, passcode: url.password, 'heart-beat': '10000,10000' },
};
const failover = new stompit.ConnectFailover(
  [url.protocol === 'tls:' ? { ...server, ssl: true, ca: authority() } : server],
  { initialReconnectDelay: 100, maxReconnectDelay: 200 },
);
failover.on('error', (error) => console.error(error.message));

/** @param {stompit.Client} client */
function send(client) {
  const body = bodies.shift();
  if (body === undefined) {
    client.disconnect();
    return;
  }
  client.send({ destination, persistent: 'true' }, { onReceipt: () => send(client), onError: fail }).end(body);
}

/** @param {stompit.Client} client */
function receive(client) {
  client.subscribe({ destination, ack: 'client-individual' }, (error, message) => {
    if (error) return; // the client's error event follows
    message.readString('utf-8', (error, body) => {
      if (error) return;
      if (body !== 'keep') client.ack(message);
      console.log('got', body);
      if (body === 'end') client.disconnect();
    });
  });
}

failover.connect((error, client, reconnect) => {
  if (error) fail(error);
  client.on('error', verb === 'send' ? fail : reconnect);
  (verb === 'send' ? send : receive)(client);
});
