// The command line that clients_test.go describes.

import { readFileSync } from 'node:fs';

const [address, verb, name, ...bodies] = process.argv.slice(2);

export const job = { url: new URL(address), verb, name, bodies };

/** @returns {Buffer} the certificate authority to trust */
export function authority() {
  return readFileSync(process.env.CA_FILE ?? '');
}

/**
 * @param {unknown} reason
 * @returns {never}
 */
export function fail(reason) {
  console.error(reason);
  process.exit(1);
}
