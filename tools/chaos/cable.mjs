// A loopback port that leads to a broker, and that can be unplugged.
import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { pipeline } from 'node:stream'

export async function layCable(address) {
  const [host, port] = address.split(':')
  const clients = new Set()
  let isPlugged = true
  const server = createServer({ noDelay: true }, (client) => {
    if (!isPlugged) return client.destroy()
    clients.add(client)
    pipeline(client, connect({ host, port, noDelay: true }), client, () => clients.delete(client))
  })
  await once(server.listen(0, '127.0.0.1').unref(), 'listening')
  return {
    port: server.address().port,
    /** Ends every connection, and each new one, until `work` is done. */
    async unplugDuring(work) {
      isPlugged = false
      for (const client of clients) client.destroy()
      await work()
      isPlugged = true
    },
  }
}
