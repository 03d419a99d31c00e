# shellcheck shell=dash disable=SC2154 # The launcher writes the job.
#
# Runs the command in the guest's final root, relays its streams and reports how it ended.

cd /dev/.wick || exit
export PATH="$PWD"
# Sets `folder` and `mask`, and leaves the environment and the command in "$@".
# shellcheck source=/dev/null
. ./job

# A port can be open only once, so the command gets pipes, which it may reopen as /dev/stdout.
mkfifo stdin stdout stderr
dd bs=32k if="$(echo /dev/vport*p1)" of=stdin 2>/dev/null &
dd bs=32k if=stdout of="$(echo /dev/vport*p2)" 2>/dev/null &
stdout_relay=$!
dd bs=32k if=stderr of="$(echo /dev/vport*p3)" 2>/dev/null &
stderr_relay=$!

echo started >/dev/ttyS1
(
  exec <stdin >stdout 2>stderr
  cd "$folder" || exit
  umask "$mask"
  ulimit -l unlimited
  ulimit -n 1048576
  ulimit -S -n 1024
  # The host's env, because BusyBox's would prefer its own applets to the command.
  exec setsid /usr/bin/env -i -- "$@"
)
status=$?

# What the command left running would hold the pipes open. Stopped, it cannot fork.
kill -STOP -1
for process in /proc/[0-9]*; do
  case ${process#/proc/} in
    1 | "$stdout_relay" | "$stderr_relay") ;;
    *) kill -KILL "${process#/proc/}" ;;
  esac
done 2>/dev/null
kill -CONT -1
wait "$stdout_relay" "$stderr_relay"
sync

# The launcher ends the guest once it has that many bytes from each port.
mkdir debug
mount -t debugfs debugfs debug
sent=$(awk '/^bytes_sent/ { printf " %s", $2 }' debug/virtio-ports/vport*p[23])
echo "exited $status$sent" >/dev/ttyS1
while :; do sleep 3600; done
