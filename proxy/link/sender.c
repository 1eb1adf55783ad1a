/* Cuts the app's bytes into literals and chunks, and frames them. */
#include "codec/lossless.h"
#include "ends.h"

static void try_lz4(gp_piece *piece)
{
    gp_frame *frame = &piece->frame;
    const gp_link *link = piece->pipeline->link;
    if (!link->host->lz4 || link->sender.packer.same_node)
        return;
    uint8_t packed[GP_FRAME_MOST_RAW];
    size_t size = gp_lz4_pack(frame->data, frame->data_size, packed);
    if (!size)
        return;
    frame->coding = GP_CODING_LZ4;
    frame->data_size = size;
    memcpy(frame->data, packed, size);
}

static void code_literal(gp_work *work)
{
    try_lz4((gp_piece *)work);
}

static void code_chunk(gp_work *work)
{
    gp_piece *piece = (gp_piece *)work;
    gp_frame *frame = &piece->frame;
    gp_packed packed = gp_pack(&piece->plan, piece->input, piece->output);
    piece->reason = packed.reason;
    frame->chunk = packed.chunk;
    frame->type = packed.chunk.method == GP_LITERAL ? GP_FRAME_LITERAL : GP_FRAME_CHUNK;
    if (packed.chunk.method == GP_LITERAL || packed.chunk.method == GP_EXACT) {
        try_lz4(piece);
        return;
    }
    frame->data = piece->output;
    frame->data_size = packed.chunk.method == GP_SAME ? 0 : piece->output_size;
    frame->coding = packed.chunk.method == GP_SAME ? GP_CODING_PLAIN : GP_CODING_ROTATED_2;
}

static gp_span emit(gp_piece *piece)
{
    gp_link *link = piece->pipeline->link;
    const gp_frame *frame = &piece->frame;
    uint8_t *start = gp_frame_seal(frame, link->sender.sequence++);
    gp_span bytes = {start, (size_t)(frame->data - start) + frame->data_size};
    link->tally->sent.raw += frame->raw_size;
    link->tally->sent.wire += bytes.size;
    if (piece->plan.tensor)
        link->tally->sent_by_reason[piece->reason] += frame->raw_size;
    if (piece->reason == GP_EXACT_MISSING_WORKER && !piece->plan.was_complete)
        link->events->missing_workers(link->owner, piece->plan.links, piece->plan.readers);
    return bytes;
}

void gp_sender_init(gp_link *link)
{
    gp_pipeline_init(&link->sender.pipeline, link, emit, link->wire);
}

static gp_piece *new_piece(gp_link *link, gp_frame_type type, size_t size)
{
    gp_piece *piece = gp_piece_new(size);
    if (piece)
        piece->frame = (gp_frame){.type = type, .raw_size = size, .data = piece->input, .data_size = size};
    else
        gp_link_fail(link, "out of memory");
    return piece;
}

static void send_literal(gp_link *link, const uint8_t *data, size_t size)
{
    gp_piece *piece = size ? new_piece(link, GP_FRAME_LITERAL, size) : NULL;
    if (!piece)
        return;
    memcpy(piece->input, data, size);
    gp_pipeline_push(&link->sender.pipeline, piece, code_literal, NULL);
}

static void start_mark(gp_sender *s, const gp_mark *mark)
{
    size_t width = gp_dtype_size(mark->dtype);
    s->tensor = gp_packer_find(&s->packer, mark, &s->reason);
    s->dtype = mark->dtype;
    s->position = mark->offset * width;
    s->literal_end = s->end = s->position + mark->count * width;
    if (s->tensor) { /* a piece of a tensor may begin within a run */
        s->literal_end = gp_min(s->end, (mark->offset + GP_RUN - 1) / GP_RUN * GP_RUN * width);
        s->reason = GP_EXACT_SMALL;
    }
}

static bool chunk_is_next(const gp_sender *s)
{
    return s->position >= s->literal_end && s->position < s->end;
}

static void start_chunk(gp_link *link)
{
    gp_sender *s = &link->sender;
    size_t width = gp_dtype_size(s->dtype), page = GP_CHUNK * width;
    size_t size = gp_min(s->end - s->position, page - s->position % page);
    s->have = 0;
    s->chunk = new_piece(link, GP_FRAME_CHUNK, size);
    if (s->chunk && !gp_piece_add_output(s->chunk, gp_packed_size(size / width)))
        gp_link_fail(link, "out of memory");
}

static void fill_chunk(gp_link *link, size_t size)
{
    gp_sender *s = &link->sender;
    gp_piece *piece = s->chunk;
    s->have += size;
    s->position += size;
    if (s->have < piece->input_size)
        return;
    size_t width = gp_dtype_size(s->dtype);
    s->chunk = NULL;
    piece->plan = gp_packer_plan(s->tensor, (s->position - s->have) / width, (uint32_t)(s->have / width));
    gp_pipeline_push(&s->pipeline, piece, code_chunk, piece->plan.state);
    if (chunk_is_next(s))
        start_chunk(link);
}

/* How many of the bytes come before the next chunk. */
static size_t scan_literal(gp_link *link, const uint8_t *data, size_t size)
{
    gp_sender *s = &link->sender;
    size_t at = 0;
    while (at < size && !chunk_is_next(s)) {
        size_t taken;
        if (s->position < s->end) {
            taken = gp_min(size - at, s->literal_end - s->position);
            s->position += taken;
            link->tally->sent_by_reason[s->reason] += taken;
        } else {
            gp_mark mark;
            taken = gp_dissect(&link->dissector, data + at, size - at, &mark);
            link->tally->sent_by_reason[GP_EXACT_UNMARKED] += taken;
            if (mark.count)
                start_mark(s, &mark);
        }
        at += taken;
    }
    return at;
}

/* Values are read straight into their chunk. */
gp_span gp_sender_buffer(gp_link *link)
{
    const gp_sender *s = &link->sender;
    if (s->chunk)
        return (gp_span){s->chunk->input + s->have, s->chunk->input_size - s->have};
    return (gp_span){link->host->scratch, sizeof link->host->scratch};
}

void gp_sender_take(gp_link *link, size_t size)
{
    gp_sender *s = &link->sender;
    s->active = true;
    if (s->chunk) {
        fill_chunk(link, size);
        return;
    }
    for (const uint8_t *data = link->host->scratch; size && !link->dropped;) {
        size_t taken;
        if (s->chunk) {
            taken = gp_min(size, s->chunk->input_size - s->have);
            memcpy(s->chunk->input + s->have, data, taken);
            fill_chunk(link, taken);
        } else {
            taken = scan_literal(link, data, size);
            send_literal(link, data, taken); /* at once: the peer may be waiting for it */
            if (chunk_is_next(s))
                start_chunk(link);
        }
        data += taken;
        size -= taken;
    }
}

void gp_sender_stop(gp_link *link)
{
    gp_sender *s = &link->sender;
    s->stopped = true;
    if (s->chunk) {
        link->tally->sent_by_reason[GP_EXACT_UNMARKED] += s->have;
        send_literal(link, s->chunk->input, s->have);
    }
    gp_piece_free(s->chunk);
    s->chunk = NULL;
}

void gp_sender_signal(gp_link *link, gp_frame_type end_or_reset)
{
    *(end_or_reset == GP_FRAME_END ? &link->sender.ended : &link->sender.reset) = true;
    gp_piece *piece = new_piece(link, end_or_reset, 0);
    if (piece)
        gp_pipeline_push(&link->sender.pipeline, piece, NULL, NULL);
}
