package main

// The two delays that make a real cluster slow, and that ask opposite things of a producer.

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"
)

var commitMs, linkMs atomic.Int64

// readDelays returns when the input ends.
func readDelays(input io.Reader) {
	for {
		var commit, link int64
		if _, err := fmt.Fscanln(input, &commit, &link); err != nil {
			return
		}
		commitMs.Store(commit)
		linkMs.Store(link)
	}
}

// awaitCommit stands for the wait for replicas. As in Kafka, the connection's next request is not read meanwhile.
func awaitCommit() {
	time.Sleep(time.Duration(commitMs.Load()) * time.Millisecond)
}

// link stands for distance: it delays one connection's replies, in order, and holds up no request.
type link struct {
	conn     net.Conn
	underWay chan delayedReply
	count    atomic.Int64
}

type delayedReply struct {
	bytes     []byte
	arrivesAt time.Time
}

func newLink(conn net.Conn) *link {
	l := &link{conn: conn, underWay: make(chan delayedReply, 1<<14)}
	go func() {
		defer conn.Close()
		for reply := range l.underWay {
			time.Sleep(time.Until(reply.arrivesAt))
			conn.Write(reply.bytes)
			l.count.Add(-1)
		}
	}()
	return l
}

// send leaves the bytes to the caller. A failed write needs no report, since the next read fails too.
func (l *link) send(reply []byte) {
	delay := time.Duration(linkMs.Load()) * time.Millisecond
	if delay == 0 && l.count.Load() == 0 {
		l.conn.Write(reply)
		return
	}
	l.count.Add(1)
	l.underWay <- delayedReply{bytes.Clone(reply), time.Now().Add(delay)}
}

func (l *link) close() {
	close(l.underWay)
}
