"""What passes may know of a chip."""

from dataclasses import dataclass

from fusec.dtypes import DType


@dataclass(frozen=True)
class Target:
    """A record of capabilities. Passes read it, and never ask for the target's name."""

    vector_bytes: int
    """The width of a vector register, or of a GPU's widest access; 0 where code stays scalar."""
    registers: int
    """How many registers a thread has."""
    l1_bytes: int
    l2_bytes: int
    threads: int
    """How many threads, or cores of a GPU, the work is divided for. Any number can run it."""
    group_threads: int = 0
    """The most threads in a GPU's work-group; 0 on a CPU."""
    local_bytes: int = 0
    """The memory that a work-group's threads can share."""
    widens_f16: bool = False
    """Whether one instruction turns a vector of f16 into f32."""
    dot_factors: tuple[DType, DType] | None = None
    """The narrow integers whose products it adds, exactly and several at once, to a lane of i32."""
    shuffles: bool = False
    """Whether the 32 threads of a warp can exchange registers."""
    matrix_algorithms: tuple[str, ...] = ()
    """The ways in which it can feed its tensor cores, if it has any."""
    group_products: bool = False
    """Whether four warps can multiply together, straight from local memory."""
    most_buffers: int = 56
    """That a GPU's kernel may take, not counting the status.

    OpenCL promises room for 128 parameters, and a tensor may take two.
    """
    buffer_bytes: int | None = None
    """The most that a kernel can reach through one buffer, where that is less than the memory."""
    has_f64: bool = True
    has_i64: bool = True
    has_pointers: bool = True
    """Otherwise memory is arrays of 32-bit words or of vectors of them, each of one type."""
    stores_lanes: bool = True
    """Whether threads may store to different lanes of such a vector at once."""
    algorithm: str | None = None
    """The one that the user wants products to try first."""
    precision: str | None = None
    """The lower precision that the user allows."""

    @property
    def is_gpu(self) -> bool:
        return self.group_threads > 0

    def lanes(self, element_bytes: int) -> int:
        return max(1, self.vector_bytes // element_bytes)
