// A broker that checks each batch's CRC, counts its records and stores nothing, so that a producer meets only its own
// limit. It listens on a free loopback port, prints the address, and ends when its input closes. Each line of
// input, `<commitMs> <linkMs>`, sets its delays.
package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"runtime"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The default of Kafka's socket.request.max.bytes.
const maxRequestBytes = 100 << 20

func main() {
	// More threads would only spin on the cores that the producer needs.
	runtime.GOMAXPROCS(1)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	b := newBroker(listener.Addr().(*net.TCPAddr))
	fmt.Println(listener.Addr())
	go func() {
		readDelays(os.Stdin)
		os.Exit(0)
	}()
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go serve(b, conn)
	}
}

// serve answers one connection's requests in order, until the client leaves or sends what cannot be read.
func serve(b *broker, conn net.Conn) {
	replies := newLink(conn)
	defer replies.close()
	input := bufio.NewReaderSize(conn, 64<<10)
	var size [4]byte
	var frame, reply []byte
	for {
		if _, err := io.ReadFull(input, size[:]); err != nil {
			return
		}
		sizeBytes := int(binary.BigEndian.Uint32(size[:]))
		if sizeBytes > maxRequestBytes {
			log.Printf("null broker: a request of %d bytes is too large", sizeBytes)
			return
		}
		frame = slices.Grow(frame[:0], sizeBytes)[:sizeBytes]
		if _, err := io.ReadFull(input, frame); err != nil {
			return
		}
		correlationID, request, err := decode(frame)
		if err != nil {
			log.Printf("null broker: %v", err)
			return
		}
		response := b.answer(request)
		if response == nil {
			continue
		}
		if request.Key() == kmsg.Produce.Int16() {
			awaitCommit()
		}
		reply = encode(reply[:0], correlationID, response)
		replies.send(reply)
	}
}

// decode leaves a Produce request's batches in the frame, without a copy.
func decode(frame []byte) (int32, kmsg.Request, error) {
	header := kbin.Reader{Src: frame}
	key, version, correlationID := header.Int16(), header.Int16(), header.Int32()
	header.NullableString() // The client id.
	if _, ok := maxVersions[kmsg.Key(key)]; !ok {
		return 0, nil, fmt.Errorf("%s is not served", kmsg.NameForKey(key))
	}
	request := kmsg.RequestForKey(key)
	request.SetVersion(version)
	if request.IsFlexible() {
		kmsg.SkipTags(&header)
	}
	return correlationID, request, request.ReadFrom(header.Src)
}

func encode(reply []byte, correlationID int32, response kmsg.Response) []byte {
	reply = kbin.AppendInt32(append(reply, 0, 0, 0, 0), correlationID)
	// An ApiVersions response has no tags in its header, so that a client of any age can read it (KIP-511).
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		reply = append(reply, 0)
	}
	reply = response.AppendTo(reply)
	binary.BigEndian.PutUint32(reply, uint32(len(reply)-4))
	return reply
}
