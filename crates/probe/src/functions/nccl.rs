//! One line for each probed function of NCCL.

use super::Function;
use super::Operation::Collective;
use super::layout::*;
use crate::kernel::types::shape;

pub fn functions() -> Vec<Function> {
    // The type follows the count.
    let collective = |name, communicator, count: u8| {
        call(name, Collective, shape::SHAPE_COLLECTIVE, &[word(communicator), word(count), int(count + 1)])
    };
    let signal =
        |name, communicator| call(name, Collective, shape::SHAPE_COLLECTIVE, &[word(communicator), ZERO, ZERO]);
    // The unique id is a structure, passed by value between the two numbers.
    let by_id: &[Operand] =
        if STRUCTURES_ON_STACK { &[word(0), int(1), int(2)] } else { &[word(0), int(1), int(3), word(2)] };
    vec![
        collective("ncclAllReduce", 5, 2).on_stream(6),
        collective("ncclAllReduceConfig", 5, 2).on_stream(6),
        collective("ncclBroadcast", 5, 2).on_stream(6),
        collective("ncclBroadcastConfig", 5, 2).on_stream(6),
        collective("ncclReduce", 6, 2).on_stream(7),
        collective("ncclReduceConfig", 6, 2).on_stream(7),
        collective("ncclAllGather", 4, 2).on_stream(5),
        collective("ncclAllGatherConfig", 4, 2).on_stream(5),
        collective("ncclReduceScatter", 5, 2).on_stream(6),
        collective("ncclReduceScatterConfig", 5, 2).on_stream(6),
        collective("ncclAlltoAll", 4, 2).on_stream(5),
        collective("ncclAlltoAllConfig", 4, 2).on_stream(5),
        collective("ncclGather", 5, 2).on_stream(6),
        collective("ncclGatherConfig", 5, 2).on_stream(6),
        collective("ncclScatter", 5, 2).on_stream(6),
        collective("ncclScatterConfig", 5, 2).on_stream(6),
        collective("ncclSend", 4, 1).on_stream(5),
        collective("ncclRecv", 4, 1).on_stream(5),
        collective("ncclPutSignal", 9, 1).rare().on_stream(10),
        signal("ncclSignal", 4).rare().on_stream(5),
        signal("ncclWaitSignal", 2).rare().on_stream(3),
        note("ncclCommInitRank", shape::SHAPE_NEW_COMMUNICATOR, by_id),
        note("ncclCommInitRankConfig", shape::SHAPE_NEW_COMMUNICATOR, by_id),
        note("ncclCommInitRankScalable", shape::SHAPE_NEW_COMMUNICATOR, &[word(0), int(1), int(2), word(4)]),
        note("ncclCommSplit", shape::SHAPE_CHILD_COMMUNICATOR, &[word(3), word(0), int(1)]),
        note("ncclCommShrink", shape::SHAPE_CHILD_COMMUNICATOR, &[word(3), word(0), int(2)]).rare(),
        note("ncclCommUserRank", shape::SHAPE_ASK_RANK, &[word(1), word(0)]),
        note("ncclCommCount", shape::SHAPE_ASK_RANKS, &[word(1), word(0)]),
        note("ncclCommDestroy", shape::SHAPE_END_COMMUNICATOR, &[ZERO, word(0)]),
        note("ncclCommAbort", shape::SHAPE_END_COMMUNICATOR, &[ZERO, word(0)]),
    ]
}
