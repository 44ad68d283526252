#!/usr/bin/env node
// Behaves as the script that hashicorp/setup-terraform installs under the name terraform:
// it runs terraform-bin, passes its output on, and records the exit code as a step's output.
const { spawn } = require('node:child_process')
const { appendFileSync } = require('node:fs')

const client = spawn(`${process.env.TERRAFORM_CLI_PATH}/terraform-bin`, process.argv.slice(2))
client.stdout.pipe(process.stdout)
client.stderr.pipe(process.stderr)
client.on('close', (code) => {
  appendFileSync(process.env.GITHUB_OUTPUT, `exitcode=${code}\n`)
  process.exitCode = code === 0 || code === 2 ? 0 : 1
})
