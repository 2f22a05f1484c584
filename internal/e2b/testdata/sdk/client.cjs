// Drives the server with E2B's JavaScript SDK, as its user would.
const assert = require('node:assert/strict')
const { Sandbox, ...e2b } = require('e2b')

for (const variable of ['E2B_API_URL', 'E2B_SANDBOX_URL']) {
  assert.ok(process.env[variable].startsWith('http://127.0.0.1:'))
}

async function commands({ commands, pty }) {
  const done = await commands.run('echo $A $B $PWD; echo é >&2; cat', { envs: { B: '2' } })
  assert.deepEqual([done.stdout, done.stderr], ['1 2 /home/user\n', 'é\n'])
  await assert.rejects(commands.run('exit 3'), { exitCode: 3 })
  await assert.rejects(commands.run('sleep 600', { timeoutMs: 500 }), e2b.TimeoutError)

  const cat = await commands.run('cat', { background: true, stdin: true, timeoutMs: 0 })
  await cat.disconnect()
  assert.ok((await commands.list()).some((p) => p.pid === cat.pid))
  const again = await commands.connect(cat.pid)
  await commands.sendStdin(cat.pid, 'hello')
  await commands.closeStdin(cat.pid)
  assert.equal((await again.wait()).stdout, 'hello')

  const sleeper = await commands.run('sleep 600', { background: true })
  assert.ok(await sleeper.kill())
  await assert.rejects(sleeper.wait(), { exitCode: 137 })
  assert.ok(!(await commands.kill(sleeper.pid)))

  let screen = ''
  const shell = await pty.create({ cols: 80, rows: 24, onData: (data) => { screen += Buffer.from(data) } })
  await pty.resize(shell.pid, { cols: 100, rows: 30 })
  await pty.sendInput(shell.pid, Buffer.from('until [ "$(stty size)" != "24 80" ]; do :; done; stty size; exit\n'))
  await shell.wait()
  assert.match(screen, /30 100/)
}

async function files({ files }) {
  const data = new Uint8Array(1 << 20).map((_, i) => i)
  assert.equal((await files.write('a/é b.txt', 'hé')).path, '/home/user/a/é b.txt')
  await files.write('big', data.buffer, { gzip: true })
  assert.deepEqual(await files.read('big', { format: 'bytes' }), data)
  await files.write([{ path: 'm/1', data: '' }, { path: '/tmp/2', data: '2' }])
  assert.deepEqual([await files.read('m/1'), await files.read('/tmp/2')], ['', '2'])
  assert.deepEqual([await files.makeDir('d/e'), await files.makeDir('d/e')], [true, false])
  assert.equal((await files.rename('a/é b.txt', 'd/e/c')).size, 3)
  assert.deepEqual((await files.list('d', { depth: 2 })).map((e) => [e.name, e.type]), [['e', 'dir'], ['c', 'file']])
  await files.remove('d')
  assert.ok(!(await files.exists('d')))
  await assert.rejects(files.read('d'), e2b.FileNotFoundError)
}

async function main() {
  const metadata = { sdk: 'js & 100% é+' }
  const ids = async (state) => (await Sandbox.list({ query: { metadata, state } }).nextItems()).map((s) => s.sandboxId)
  let box = await Sandbox.create({ metadata, envs: { A: '1' }, lifecycle: { onTimeout: 'pause' } })
  assert.deepEqual((await box.getInfo()).metadata, metadata)
  await commands(box)
  await files(box)

  await assert.rejects(box.getMetrics(), /not supported/)
  await assert.rejects(box.files.watchDir('.', () => {}), /not supported/)
  await assert.rejects(Sandbox.create({ network: { maskRequestHost: 'a.test' } }), /not supported/)
  await assert.rejects(Sandbox.create({ apiKey: 'e2b_' + '0'.repeat(40) }), e2b.AuthenticationError)

  await box.setTimeout(1000)
  while ((await ids(['running'])).length > 0) await new Promise((wake) => setTimeout(wake, 100))
  assert.deepEqual([await ids(['running', 'paused']), await box.pause(), await box.isRunning()], [[box.sandboxId], false, false])
  box = await Sandbox.connect(box.sandboxId)
  assert.equal(await box.files.read('/tmp/2'), '2')
  await box.kill()
  assert.deepEqual(await ids(), [])
  await assert.rejects(box.commands.run('true'))
}

main().catch((error) => {
  console.error(error)
  process.exit(1)
})
