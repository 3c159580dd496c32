// Drives rhea.

import rhea from 'rhea';
import WebSocket from 'ws';
import { authority, fail, job } from './job.js';

const { url, verb, name, bodies } = job;

/** @returns {rhea.ConnectionOptions} */
function transport() {
  const address = { host: url.hostname, port: Number(url.port) };
  switch (url.protocol) {
    case 'tcp:':
      return address;
    case 'tls:':
      return { ...address, transport: 'tls', servername: 'localhost', ca: authority() };
    default: {
      const details = rhea.websocket_connect(WebSocket)(url.origin, ['binary', 'AMQPWSB10', 'amqp'], { ca: authority() });
      return { ...address, connection_details: /** @type {() => rhea.ConnectionDetails} */ (/** @type {unknown} */ (details)) };
    }
  }
}

const connection = rhea.connect({ ...transport(), username: url.username, password: url.password, reconnect: 100 });
connection.on('disconnected', () => console.error('disconnected'));

if (verb === 'send') {
  let unaccepted = bodies.length;
  const sender = connection.open_sender(name);
  sender.on('sendable', () => {
    while (bodies.length > 0 && sender.sendable()) sender.send({ body: bodies.shift(), durable: true });
  });
  sender.on('accepted', () => --unaccepted > 0 || connection.close());
  sender.on('rejected', () => fail('rejected'));
} else {
  const receiver = connection.open_receiver({ source: name, autoaccept: false });
  receiver.on('message', (/** @type {rhea.EventContext} */ { message, delivery }) => {
    const body = String(message?.body.content ?? message?.body);
    if (body !== 'keep') delivery?.accept();
    console.log('got', body);
    if (body === 'end') setImmediate(() => connection.close());
  });
}
