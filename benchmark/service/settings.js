/** Where the service runs and how many requests it gets each second. Every setting has each client, unless it says. */

const kafka = (rate) => ({ title: `3 brokers, 3 replicas, ${rate.toLocaleString('en-US')}/s`, broker: 'kafka', rate })
const simulated = (title, delays) => ({ title: `${title}, 2,000/s`, broker: 'null', rate: 2000, ...delays })

export const SETTINGS = {
  'kafka-5000': kafka(5000),
  'kafka-1000': kafka(1000),
  instant: simulated('null broker'),
  commit: simulated('commit 3 ms', { commitMs: 3 }),
  link: simulated('link 30 ms', { linkMs: 30 }),
  'commit-link': simulated('commit 3 ms, link 10 ms', { commitMs: 3, linkMs: 10 }),
  // Nearly every record is a request of its own, so this shows what a request costs.
  cpu: {
    title: 'null broker, 1,000/s',
    broker: 'null',
    rate: 1000,
    clients: ['kafkawire', 'base', 'kafkajs', 'frame'],
  },
}
